#include <map>
#include <set>

#include "tests/app/cli/shop.hpp"

using namespace millrace;
using namespace millrace::test;
using Catch::Contains;

TEST_CASE_METHOD(shop, "300 seeds keep every guarantee, under every kind of fault") {
  const auto runs = ok({"sim", "--seed", "1", "--runs", "300"});
  std::set<json::string> traces;
  std::map<std::string, std::int64_t> struck;
  for (const auto& one : runs.as_array()) {
    CHECK(one.at("ok") == true);
    traces.insert(one.at("trace").as_string());
    for (const auto& [kind, count] : one.at("faults").as_object()) struck[kind] += count.as_int64();
  }
  CHECK(traces.size() == 300);
  CHECK(struck.size() == 13);
  for (const auto& entry : struck) {
    CAPTURE(entry.first);
    CHECK(entry.second > 0);
  }
}

TEST_CASE_METHOD(shop, "a seed gives one run, whatever ran before it") {
  const auto runs = ok({"sim", "--seed", "1", "--runs", "20", "--twice"});
  CHECK(ok({"sim", "--seed", "20"}).at(0) == runs.at(19));
}

TEST_CASE_METHOD(shop, "sim replays a plan, and refuses what is not one") {
  const auto run = ok({"sim", "--seed", "7/600ms/power_cut@30", "--events"}).at(0);
  CHECK(run.at("faults").at("power_cut") == 1);
  CHECK_THAT(to_json(run.at("events")), Contains("the power fails") && Contains("starts again"));
  CHECK_THAT(fails({"sim", "--seed", "7/soon"}, "", 2), Contains("--seed"));
}
