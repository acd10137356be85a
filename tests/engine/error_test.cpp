#include "tests/support/support.hpp"

using namespace millrace;
using namespace millrace::test;

TEST_CASE("the documented error codes are exactly the library's") {
  const auto page = read_file(MILLRACE_SOURCE_DIR "/docs/errors.md");
  std::vector<std::string> documented;
  for (auto row = page.find("\n| `"); row != std::string::npos; row = page.find("\n| `", row + 1))
    documented.push_back(page.substr(row + 4, 6));
  CHECK(documented == std::vector<std::string>(error_ids().begin(), error_ids().end()));
}

TEST_CASE("an error survives being written as JSON") {
  const error thrown{errc::key_exists, "taken", {.doc_path = "/a", .collection = "c", .key = 7}};
  const auto expected = R"json({"code": "JD2001", "message": "JD2001: taken (at /a)",
      "reason": "taken", "docPath": "/a", "collection": "c", "key": 7})json"_json;
  CHECK(thrown.to_object() == expected);
  CHECK(error::from_object(thrown.to_object()).to_object() == expected);
}
