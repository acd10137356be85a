#pragma once

#include "tests/app/cli/process.hpp"
#include "tests/support/support.hpp"

namespace millrace::test {

inline constexpr const char* program = MILLRACE_BIN_DIR "/millrace";

/// A folder with a small model and a view, in which to run the real program.
struct shop {
  shop() {
    write_file(folder / "model.json", R"({"$model": "0.1", "collections": {
      "orders": {"key": "/id", "schema": {"type": "object", "required": ["id"], "properties": {
        "id": {"type": "string"}, "customer": {"type": "string"}, "total": {"type": "integer"}}}},
      "counters": {"key": "/id", "schema": {"type": "object", "properties": {
        "id": {"type": "integer"}, "n": {"type": "integer"}}}}}})");
    configure(R"({"revenue": {"query": {
      "$for": {"o": "$.orders[*]"}, "$groupby": {"customer": "$o.customer"}, "$orderby": "$customer",
      "$return": {"customer": "$customer", "orders": {"$count": "$o"},
                  "total": {"$sum": "$o.total"}}}}})");
  }

  void configure(const std::string& views) const {
    write_file(folder / "millrace.json",
               R"({"model": "model.json", "database": "shop.db", "views": )" + views + "}");
  }

  process start(arguments command, process_options options = {}) const {
    command.insert(command.begin(), program);
    return {std::move(command), folder.path(), options};
  }

  finished_process run(arguments command, std::string_view input = {}) const {
    return start(std::move(command)).finish(input);
  }

  /// The items that a command prints. It must succeed.
  json::value ok(arguments command, std::string_view input = {}) const {
    const auto done = run(std::move(command), input);
    INFO(done.err);
    REQUIRE(done.status == 0);
    return done.items();
  }

  /// What a command says on standard error. It must exit with `status`.
  std::string fails(arguments command, std::string_view input = {}, int status = 1) const {
    const auto done = run(std::move(command), input);
    INFO(done.out << done.err);
    REQUIRE(done.status == status);
    return done.err;
  }

  temp_dir folder;
};

}  // namespace millrace::test
