// The files in tests/formats were written by the first release of each format. Never write them
// again.
#include "tests/app/cli/shop.hpp"

namespace millrace::test {
namespace {

TEST_CASE_METHOD(shop, "a file of format 1 opens whole, and every feature in it goes on") {
  using enum std::filesystem::copy_options;
  copy(MILLRACE_SOURCE_DIR "/tests/formats/1", folder.path(), overwrite_existing | recursive);
  const auto expected = parse_json(read_file(folder / "expected.json"));
  for (const auto& one : expected.as_array()) {
    arguments command;
    for (const auto& word : one.at("command").as_array()) command.emplace_back(word.as_string());
    INFO(to_json(one.at("command")));
    const auto* input = one.as_object().if_contains("input");
    const auto printed = ok(command, input != nullptr ? to_json(*input) : "");
    if (const auto* prints = one.as_object().if_contains("prints")) CHECK(printed == *prints);
  }
}

}  // namespace
}  // namespace millrace::test
