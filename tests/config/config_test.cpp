#include "config/config.hpp"

#include <set>

#include "tests/support/support.hpp"

namespace millrace::test {
namespace {

using Catch::Contains;
using namespace std::chrono_literals;

struct folder : temp_dir {
  folder() { write_file(*this / "model.json", R"({"$model": "0.1"})"); }

  config load(const std::string& text) const {
    write_file(*this / "millrace.json", text);
    return load_config(*this / "millrace.json");
  }

  config load_with(const std::string& members) const {
    auto whole = parse_json("{" + members + "}").as_object();
    whole.emplace("model", "model.json");
    whole.emplace("database", "a.db");
    return load(to_json(whole));
  }
};

TEST_CASE_METHOD(folder, "paths start from the config's folder, and capture is on") {
  const auto loaded = load(R"({"model": "model.json", "database": "data/a.db"})");
  CHECK(loaded.model == R"({"$model": "0.1"})"_json);
  CHECK(loaded.model_file == path() / "model.json");
  CHECK(loaded.store.path == path() / "data/a.db");
  CHECK(std::get<bool>(loaded.store.capture));
  CHECK(loaded.store.durability == durability::full);
  CHECK(load_config(path() / "millrace.json", "other.db").store.path == "other.db");
  CHECK(load(R"({"model": {}, "database": ":memory:"})").store.path == ":memory:");
}

TEST_CASE_METHOD(folder, "every member reaches the options") {
  const auto loaded = load(R"({
    "model": {"inline": 1}, "database": "/srv/a.db", "durability": "normal", "capture": ["a", "b"],
    "views": {"v": {"query": "$.a[*]", "throttleMs": 250}, "w": {"query": 1}},
    "changeLog": {"keepMs": 5e3, "keepBytes": 0}, "busyTimeoutMs": 1, "queueTimeoutMs": 2})");
  const auto& store = loaded.store;
  CHECK(loaded.model == R"({"inline": 1})"_json);
  CHECK_FALSE(loaded.model_file);
  CHECK(store.path == "/srv/a.db");
  CHECK(store.durability == durability::normal);
  CHECK(std::get<1>(store.capture) == std::vector<std::string>{"a", "b"});
  CHECK(store.views.at("v").query == "$.a[*]");
  CHECK(store.views.at("v").throttle == 250ms);
  CHECK(store.views.at("w").throttle == 0ms);
  CHECK(store.retention.age == 5s);
  CHECK(store.retention.bytes == 0);
  CHECK(store.busy_timeout == 1ms);
  CHECK(store.queue_timeout == 2ms);
  CHECK_FALSE(std::get<bool>(load_with(R"("capture": false)").store.capture));
}

TEST_CASE_METHOD(folder, "a member at fault is named, with its file and the remedy") {
  const auto [members, place, words] = GENERATE(table<std::string, std::string, std::string>({
      {R"("durabilty": "full")", "/durabilty", R"("durabilty"; did you mean "durability"?)"},
      {R"("views": {"v": {"qeury": 1}})", "/views/v/qeury", R"(did you mean "query"?)"},
      {R"("changeLog": {"keepms": 1})", "/changeLog/keepms", R"(did you mean "keepMs"?)"},
      {R"("views": {"a/b": {}})", "/views/a~1b", R"(either "sql" or "query")"},
      {R"("views": {"v": {"sql": "select 1", "query": 1}})", "/views/v", "either"},
      {R"("views": {"v": {"sql": "a where b"}})", "/views/v/sql", "a SELECT"},
      {R"("views": [])", "/views", "expected an object"},
      {R"("durability": "off")", "/durability", R"("full" or "normal", but found "off")"},
      {R"("capture": "orders")", "/capture", "true, false or a list"},
      {R"("capture": ["a", 1])", "/capture/1", "a collection's name"},
      {R"("busyTimeoutMs": -1)", "/busyTimeoutMs", "a whole number"},
      {R"("busyTimeoutMs": 1.5)", "/busyTimeoutMs", "a whole number"},
      {R"("queueTimeoutMs": 2147483648)", "/queueTimeoutMs", "to 2147483647"},
      {R"("database": "")", "/database", "a path"},
      {R"("model": 3)", "/model", "a path, or the model itself"},
  }));
  const auto failure = error_of([this, text = members] { load_with(text); });
  CHECK(failure.id() == "MR0001");
  CHECK(failure.details().doc_path == place);
  CHECK_THAT(failure.what(), Contains("millrace.json: ") && Contains(words));
}

TEST_CASE_METHOD(folder, "the model and the database are required") {
  CHECK_THROWS_WITH(load(R"({"database": "a.db"})"), Contains(R"("model" is required)"));
  CHECK_THROWS_WITH(load(R"({"model": {}})"), Contains(R"("database" is required)"));
  CHECK(load_config(path() / "millrace.json", "a.db").store.path == "a.db");
}

TEST_CASE_METHOD(folder, "a file that cannot be read is named") {
  CHECK_THROWS_WITH(load_config(path() / "none.json"), Contains("none.json") && Contains("init"));
  CHECK_THROWS_WITH(load("{\n\"model\": }"), Contains("millrace.json: invalid JSON at line 2"));
  CHECK_THROWS_WITH(load_with(R"("model": "gone.json")"), Contains("gone.json: No such file"));
  CHECK_THROWS_WITH(load_with(R"("model": ".")"), Contains("Is a directory"));
  CHECK(CODE_OF(load_with(R"("model": "/dev/zero")")) == "MR2002");
  write_file(path() / "model.json", "\"\xE9 t\"");
  CHECK_THROWS_WITH(load_with(R"("capture": true)"), Contains("model.json") && Contains("UTF-8"));
}

TEST_CASE_METHOD(folder, "the config and the model may have a byte-order mark and CRLF") {
  write_file(path() / "model.json", "\xEF\xBB\xBF{}\r\n");
  CHECK(load("\xEF\xBB\xBF{\"model\": \"model.json\",\r\n\"database\": \"a\"}").model == "{}"_json);
}

TEST_CASE_METHOD(folder, "a file in UTF-16 is told to be UTF-8, even with no byte-order mark") {
  CHECK_THROWS_WITH(load({"{\0}\0", 4}), Contains("millrace.json: the text is not UTF-8"));
}

TEST_CASE_METHOD(folder, "a member that is written twice is refused, with its line") {
  CHECK_THROWS_WITH(load("{\"views\": {\"v\": {}},\r\n\"vi\\u0065ws\" : {}}"),
                    Contains("millrace.json: invalid JSON at line 2") &&
                        Contains(R"(the member "views" is repeated)"));
  const std::string model = R"({"a": {"a": "a", "b": "\\\":{"}, "b": [{"a": 1}, {"a": "}\\"}]})";
  write_file(path() / "model.json", model);
  CHECK(load_with("").model == parse_json(model));
}

TEST_CASE_METHOD(folder, "the manual lists exactly the members that exist") {
  const auto manual = read_file(MILLRACE_SOURCE_DIR "/docs/configuration.md");
  std::set<std::string> documented;
  const std::string row = "\n| `";
  for (auto at = manual.find(row); at != std::string::npos; at = manual.find(row, at)) {
    at += row.size();
    documented.insert(manual.substr(at, manual.find('`', at) - at));
  }
  const auto members = config_members();
  CHECK(documented == std::set(members.begin(), members.end()));
}

}  // namespace
}  // namespace millrace::test
