// TPC-H's 22 queries at scale 0.1, warm, beside a PostgreSQL with typed columns and the same
// indexes. The two take turns at each query, and every answer is compared.
#include "tests/reference/tpch.hpp"

#include "bench/harness.hpp"

namespace millrace::bench {
namespace {

json::object time_both(const reference::tpch::query& query, const store& ours,
                       const reference::postgres& theirs) {
  const auto expected = theirs.query(query.sql);
  json::array result;
  const auto our_ms =
      median_ms([&] { result = ours.query(query.sql.c_str()).to_array(); },
                [&] {
                  const auto fault = query.difference(result, expected);
                  verify(!fault, query.name + " gives PostgreSQL's answer: " + fault.value_or(""));
                });
  // PostgreSQL's time ends when its rows arrive, and leaves out turning them into JSON.
  const auto their_ms = median_ms([&] { theirs.execute(query.sql); }, [] {});
  return {{"ms", our_ms}, {"postgres_ms", their_ms}};
}

json::object measure_tpch(options settings) {
  const char* shared = std::getenv("MILLRACE_SHARED_DIR");
  const auto folder =
      std::filesystem::path{shared != nullptr ? shared : "../shared"} / "yardsticks/tpch";
  if (!exists(folder)) return {{"skipped", "TPC-H needs the folder " + folder.string()}};
  if (!reference::postgres_server::is_installed())
    return {{"skipped", "TPC-H needs PostgreSQL, which ./dev bench installs"}};

  const reference::tpch suite{folder};
  const reference::postgres theirs{{.settings = {"shared_buffers=1GB"}}};
  settings.capture = true;
  const auto ours = store::open(suite.model(), settings);
  suite.load(ours, theirs, 10);
  theirs.execute("checkpoint");  // Otherwise it would write its pages during the timing.
  json::object rows;
  for (const auto& query : suite.queries()) rows[query.name] = time_both(query, ours, theirs);
  return {{"rows", rows}};
}

const cell tpch_cell{"tpch", "", measure_tpch};

}  // namespace
}  // namespace millrace::bench
