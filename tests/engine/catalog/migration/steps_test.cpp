#include "engine/catalog/migration/steps.hpp"

#include "actors/actor_host.hpp"
#include "tests/support/support.hpp"

using namespace millrace;
using namespace millrace::test;
using namespace millrace::migrating;

namespace {

using strings = std::vector<std::string>;

model model_of(const strings& names) {
  json::object collections;
  for (const auto& name : names)
    collections[name] = R"({"key": "/id", "schema": {"type": "object", "properties": {
      "id": {"type": "string"}, "price": {}, "note": {}}}})"_json;
  return parse_model({{"$model", "0.1"}, {"collections", collections}});
}

struct declared_steps {
  std::shared_ptr<environment> env = make_threaded_host();
  strings former{"items"};
  strings wanted{"items"};
  bool tables_are_empty = false;
  std::optional<table_set> tables;
  std::set<std::string> lost;

  declared_work read(std::string_view steps) {
    tables.emplace(model_of(wanted), nullptr, *env);
    return read_steps(model_of(former), {{"first", parse_json(steps).as_array()}}, *tables,
                      [&](const std::string&) { return tables_are_empty; });
  }

  // The document after the steps, or null if they remove it.
  json::value edited(std::string_view steps, std::string_view text) {
    auto document = parse_json(text);
    const auto work = read(steps);
    for (const auto& edit : work.tables.at(0).edits)
      if (!edit(document, lost)) return nullptr;
    return document;
  }
};

}  // namespace

TEST_CASE_METHOD(declared_steps, "a rename moves a member, and reports one that it overwrites") {
  const auto* steps = R"([{"in": "items", "rename": "price", "to": "/cost/net"}])";
  CHECK(edited(steps, R"({"price": 3})") == R"({"cost": {"net": 3}})"_json);
  CHECK(edited(steps, R"({"note": 1})") == R"({"note": 1})"_json);
  CHECK(lost.empty());
  CHECK(edited(steps, R"({"price": 3, "cost": {"net": 1}})") == R"({"cost": {"net": 3}})"_json);
  CHECK(lost == std::set<std::string>{"/cost/net"});
}

TEST_CASE_METHOD(declared_steps, "a removal is a loss only in a document that it changes") {
  const auto* steps = R"([{"in": "items", "remove": "note", "where": "price > 5"}])";
  CHECK(edited(steps, R"({"price": 1, "note": 1})") == R"({"price": 1, "note": 1})"_json);
  CHECK(edited(steps, R"({"price": 9})") == R"({"price": 9})"_json);
  CHECK(lost.empty());
  CHECK(edited(steps, R"({"price": 9, "note": 1})") == R"({"price": 9})"_json);
  CHECK(lost == std::set<std::string>{"note"});
}

TEST_CASE_METHOD(declared_steps, "each step sees what the one before it made") {
  CHECK(edited(R"([{"in": "items", "rename": "price", "to": "cents"},
                   {"in": "items", "set": {"cents": {"$mul": ["$it.cents", 100]}}}])",
               R"({"price": 3})") == R"({"cents": 300})"_json);
}

TEST_CASE_METHOD(declared_steps, "a transform that gives nothing removes the document") {
  const auto* steps = R"([{"in": "items", "transform": "$it.note"}])";
  CHECK(edited(steps, R"({"price": 3})").is_null());
  CHECK(edited(steps, R"({"id": "a", "note": {"id": "b"}})") == R"({"id": "b"})"_json);
  CHECK(lost == std::set<std::string>{"note"});
}

TEST_CASE_METHOD(declared_steps, "a renamed table takes later steps under its new name") {
  wanted = {"goods"};
  const auto work =
      read(R"([{"rename": "items", "to": "goods"}, {"in": "goods", "remove": "note"}])");
  CHECK(work.tables.at(0).former.name == "items");
  CHECK(work.tables.at(0).name == "goods");
  CHECK(work.tables.at(0).edits.size() == 1);
  CHECK(CODE_OF(read(R"([{"rename": "items", "to": "goods"},
                         {"in": "items", "remove": "note"}])")) == "MR0005");
}

TEST_CASE_METHOD(declared_steps, "a table can take the name of another only if that is empty") {
  former = {"items", "goods"};
  wanted = {"goods"};
  const auto* steps = R"([{"rename": "items", "to": "goods"}])";
  CHECK(CODE_OF(read(steps)) == "MR0005");
  tables_are_empty = true;
  std::map<std::string, std::string> new_names;
  for (const auto& table : read(steps).tables) new_names[table.former.name] = table.name;
  CHECK(new_names == std::map<std::string, std::string>{{"items", "goods"}, {"goods", ""}});
}

TEST_CASE_METHOD(declared_steps, "the views and consumers to drop are listed") {
  const auto work = read(R"([{"dropView": "v"}, {"dropConsumer": "c"}, {"dropView": "w"}])");
  CHECK(work.dropped_views == strings{"v", "w"});
  CHECK(work.dropped_consumers == strings{"c"});
}

TEST_CASE_METHOD(declared_steps, "a faulty step is refused at its place") {
  const std::string step =
      GENERATE("7", "{}", R"({"in": "itms", "remove": "note"})", R"({"in": "items", "remove": 1})",
               R"({"in": "items", "remove": "note", "set": {}})", R"({"in": "items", "set": []})",
               R"({"in": "items", "rename": "prise", "to": "cost"})",
               R"({"in": "items", "rename": "price", "to": "price"})", R"({"dropViews": "v"})");
  CAPTURE(step);
  const auto failure = error_of([&] { read(R"([{"dropView": "v"}, )" + step + "]"); });
  CHECK(failure.id() == "MR0005");
  CHECK(failure.details().doc_path == "/migrations/first/1");
}
