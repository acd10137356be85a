// Work on a whole store through the program, at one size and at ten times that.
#include "bench/library.hpp"

namespace millrace::bench {
namespace {

class chores {
public:
  explicit chores(library& data) : data_{data} { note("import", data.importing); }

  /// Returns how many lines the command printed.
  std::size_t time(const char* name, std::vector<std::string> words) {
    const auto figures = data_.run(std::move(words));
    note(name, figures);
    return figures.lines;
  }

  std::size_t count(const char* sql) const { return data_.run({"query", sql}).lines; }

  json::object rows;

private:
  void note(const char* name, const library::run_figures& figures) {
    rows[name] = {{"seconds", figures.seconds}, {"rss_mb", figures.peak_mb}};
  }

  library& data_;
};

json::object time_chores(std::size_t loans, const options& settings) {
  library data{settings, loans};
  chores timed{data};
  const auto folder = data.config.parent_path();
  verify(timed.time("export", {"export", "Loan"}) == loans, "every loan is exported");
  verify(timed.time("changes", {"changes", "--from", "Loan"}) == loans, "every loan is logged");
  verify(timed.time("a query that sorts all",
                    {"query", "select id from Loan order by book.title"}) == loans,
         "every loan is sorted");
  verify(timed.time("a query with a group each",
                    {"query", "select due, count(*) from Loan group by 1"}) == loans,
         "every loan has a group");
  timed.time("status", {"status"});
  timed.time("backup", {"backup", folder / "copy.db"});

  data.members["consumers"] =
      parse_json(R"({"tally": {"from": ["Loan"], "command": ["sh", "-c", "cat >/dev/null"],
      "batchSize": 10000, "shardCount": 1}})");
  data.configure();
  timed.time("a consumer that is all behind", {"work", "--drain"});
  data.members.erase("consumers");
  data.configure();
  data.run({"drop", "consumer", "tally"});

  data.members["views"].as_object()["by_email"] = {
      {"sql", "select email, count(*) from Loan join Member on Member.id = member group by 1"}};
  data.configure();
  verify(timed.time("a new view with a join", {"view", "by_email"}) == loans / library::loans_each,
         "the view has every member");
  timed.time("check", {"check"});

  data.members["model"]
      .at_pointer("/entities/Loan/schema/properties/branch")
      .as_object()["x-entity"] = {{"index", true}};
  data.configure();
  timed.time("migrate, to add an index", {"migrate"});

  timed.time("update all", {"update", "Loan", "select id from Loan", "--set", R"({"branch": 1})"});
  verify(timed.count("select * from by_branch") == 1, "every loan has moved");
  timed.time("delete all, by cascade", {"delete", "Member", "select id from Member"});
  verify(timed.count("select * from by_branch") == 0, "every loan has gone");
  return {{"n", loans}, {"durability", "full"}, {"rows", std::move(timed.rows)}};
}

const cell usual{"chores", "1x", std::bind_front(time_chores, library::sizes[0])};
const cell large{"chores", "10x", std::bind_front(time_chores, library::sizes[1])};

}  // namespace
}  // namespace millrace::bench
