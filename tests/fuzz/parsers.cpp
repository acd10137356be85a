// Every parser that Millrace has of its own, for libFuzzer. MILLRACE_FUZZ names one. It may throw a
// coded error; anything else that it does wrong is a finding.
#include <cstdlib>
#include <map>

#include <sys/mman.h>
#include <unistd.h>

#include "app/input/infer.hpp"
#include "cdc/replication/parcel.hpp"
#include "config/config.hpp"
#include "engine/invariant.hpp"
#include "engine/json/patch.hpp"
#include "engine/model/model.hpp"
#include "engine/on_exit.hpp"
#include "engine/storage/log_format.hpp"
#include "engine/storage/sqlite/jsonb.hpp"
#include "jobs/schedule.hpp"
#include "millrace/dynamodb.hpp"
#include "millrace/millrace.hpp"

namespace millrace {
namespace {

const json::value samples = parse_json(R"([
  {"id": "a", "n": 1, "at": "2024-02-29T23:59:59Z", "tags": ["x", "é"], "o": {"p": [1, 2.5, null]}},
  {"id": "b", "n": -9007199254740993, "at": "2024-03-10", "tags": [], "o": null},
  {"id": "c", "n": 1e300, "tags": [[], {}], "": true}])");

const store& sample_store() {
  static const auto* db = [] {
    auto* opened = new store{store::open(parse_json(R"({"$model": "0.1", "collections": {
        "t": {"key": "/id", "schema": {}, "indexes": [{"name": "by_n", "path": "$.n"}]}}})"))};
    for (const auto& document : samples.as_array()) opened->collection("t").put(document);
    return opened;
  }();
  return *db;
}

void run_query(const json::value& query) {
  const profile bounds{.steps = 20'000, .memory_bytes = 8 << 20};
  to_json(sample_store().query(query, {.profile = bounds}).to_array());
}

void with_file(std::string_view text, const std::function<void(const std::string&)>& read) {
  const int file = memfd_create("input", 0);
  const on_exit remove{[&] { close(file); }};
  INVARIANT(write(file, text.data(), text.size()) == std::ssize(text));
  read("/proc/self/fd/" + std::to_string(file));
}

void import_text(std::string_view text, std::optional<app::file_format> format) {
  with_file(text, [&](const std::string& name) {
    app::text_input first{name};
    const auto schema = app::infer_schema(first, {format}).schema;
    app::text_input second{name};
    app::read_records(second, schema, {format}, [](const auto&) {});
  });
}

const std::map<std::string, void (*)(std::string_view)> parsers{
    {"config", [](auto text) { with_file(text, [](const auto& name) { load_config(name); }); }},
    {"cron",
     [](auto text) {
       const timestamp start{std::chrono::sys_days{std::chrono::year{2020} / 3 / 7}};
       const jobs::schedule ticks{{std::string{text}, "America/Havana"}};
       INVARIANT(ticks.next(start) > start);
     }},
    {"csv", [](auto text) { import_text(text, app::file_format::csv); }},
    {"documents", [](auto text) { import_text(text, std::nullopt); }},
    {"dynamodb", [](auto text) { dynamodb::from_lambda_event(parse_json(text), "t"); }},
    {"jsonpath", [](auto text) { run_query(json::value("$.t" + std::string{text})); }},
    {"log",
     [](auto text) {
       const log_chunk chunk{1, 1, {}, std::string{text}};
       for (record_reader reader{chunk}; const auto* record = reader.next();) to_change(*record);
     }},
    {"jsonb", [](auto text) { jsonb::holds(text, jsonb::decode(text)); }},
    {"model",
     [](auto text) {
       for (const auto& table : parse_model(parse_json(text)).collections) table.write_schema();
     }},
    {"parcel", [](auto text) { replica::read_parcel(text); }},
    {"patch",
     [](auto text) {
       auto document = samples;
       apply_patch(document, parse_patch(parse_json(text)));
     }},
    {"query", [](auto text) { run_query(parse_json(text)); }},
    {"schema",
     [](auto text) {
       const auto schema = parse_json(text);
       const auto validate = json_schema()(schema);
       for (const auto* document : {&samples, &samples.at(0), &schema}) validate(*document);
     }},
    {"sql", [](auto text) { run_query(json::value("select " + std::string{text})); }},
};

}  // namespace
}  // namespace millrace

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  static const auto parse = millrace::parsers.at(std::getenv("MILLRACE_FUZZ"));
  try {
    parse({data, size});
  } catch (const millrace::error&) {
    return 0;
  }
  return 0;
}
