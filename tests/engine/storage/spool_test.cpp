#include "engine/spool.hpp"

#include "tests/support/support.hpp"

using namespace millrace;

TEST_CASE("spooled text reads back the same, wherever it was kept") {
  text_spool spooled{GENERATE(std::size_t{0}, std::size_t{1000}, std::size_t{1} << 20)};
  const std::vector<std::string> lines{"first", "", std::string(200'000, 'x'), "short", "unended"};
  std::string whole;
  for (const auto& line : lines) {
    const auto text = &line == &lines.back() ? line : line + '\n';
    spooled.append(text);
    whole += text;
  }
  CHECK(spooled.size() == whole.size());

  std::vector<std::string> found;
  for (std::string line; spooled.read_line(line);) found.push_back(line);
  CHECK((found == lines));

  spooled.rewind();
  std::string again;
  while (spooled.read(again, 7777)) REQUIRE(again.size() % 7777 == 0);
  CHECK((again == whole));
}
