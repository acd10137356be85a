// Generated SELECTs must give the answers that PostgreSQL gives. MILLRACE_AGREE_SEED is the first
// seed, and MILLRACE_AGREE_CASES is how many to run.
#include <set>

#include <fmt/format.h>

#include "millrace/millrace.hpp"
#include "tests/sql/needs_postgres.hpp"
#include "tests/sql/sample.hpp"
#include "tests/sql/select_generator.hpp"
#include "tests/support/setting.hpp"

namespace millrace::test {
namespace {

constexpr std::uint64_t usual_cases = 1500;

class agreement {
public:
  agreement() : rules_{parse_grammar(read_file(MILLRACE_SOURCE_DIR "/tests/sql/select.grammar"))} {
    for (const auto& [name, productions] : rules_)
      for (const auto& one : productions) unseen_.insert(&one);
  }

  void run(std::uint64_t seed) { compare(seed, generate_select(rules_, seed)); }

  /// Runs the seed only if it has a construct that no query with rows has had.
  void run_if_new(std::uint64_t seed) {
    const auto select = generate_select(rules_, seed);
    if (std::ranges::any_of(select.used, [&](auto* one) { return unseen_.contains(one); }))
      compare(seed, select);
  }

  bool has_seen_all() const { return unseen_.empty(); }

  void check_all_seen() const {
    for (const auto* one : unseen_) FAIL_CHECK("no query with rows had " << one->source);
  }

  /// The shortest failures come first, since they are the easiest to understand.
  void check_none_failed() {
    std::ranges::stable_sort(failures_, {}, &std::string::size);
    const auto shown = std::min(failures_.size(), setting("MILLRACE_AGREE_SHOWN", 10));
    for (std::size_t i = 0; i < shown; ++i) fmt::print("{}\n\n", failures_[i]);
    fmt::print("{} SELECTs compared, {} with rows; {} left out\n", compared_, with_rows_,
               left_out_);
    const auto failed = failures_.size();
    CHECK(failed == 0);
    CHECK(left_out_ <= 1 + compared_ / 100);
  }

private:
  void compare(std::uint64_t seed, const generated_select& select) {
    CAPTURE(seed, select.ours);
    try {
      const auto expected = data_.postgres.query(select.theirs);
      const auto fault = fault_in_stores(select, expected);
      // The grammar cannot tell when it has written one of these, which the manual says are
      // refused.
      if (fault && (fault->find("reads both sides of a full join") != std::string::npos ||
                    fault->find("outside the years 0 to 9999") != std::string::npos)) {
        ++left_out_;
        return;
      }
      ++compared_;
      if (fault) fail(seed, select, *fault);
      if (expected.rows.empty()) return;
      ++with_rows_;
      for (const auto* one : select.used) unseen_.erase(one);
    } catch (const reference::postgres_error& refusal) {
      // PostgreSQL's integers and times overflow sooner, and it runs some subqueries for each row.
      // XX000 is a fault of its own.
      if (refusal.state == "22003" || refusal.state == "22008" || refusal.state == "57014" ||
          refusal.state == "XX000")
        ++left_out_;
      else
        fail(seed, select, std::string{"PostgreSQL refuses it: "} + refusal.what());
    }
  }

  std::optional<std::string> fault_in_stores(const generated_select& select,
                                             const reference::answer& expected) const {
    std::vector<std::size_t> sorted_by(select.is_sorted ? expected.columns.size() : 0);
    std::iota(sorted_by.begin(), sorted_by.end(), 0);
    const query_options options{.externals = sample_parameters.as_object(),
                                .timeout = std::chrono::seconds{20}};
    for (const auto& [description, db] : data_.stores) try {
        const auto result = db.query(select.ours.c_str(), options).to_array();
        if (const auto found = reference::difference(result, expected, sorted_by))
          return description + ": " + *found;
      } catch (const std::exception& refusal) {
        return description + ": " + refusal.what();
      }
    return std::nullopt;
  }

  void fail(std::uint64_t seed, const generated_select& select, const std::string& fault) {
    failures_.push_back(fmt::format("seed {}, {}\n  Millrace:   {}\n  PostgreSQL: {}", seed, fault,
                                    select.ours, select.theirs));
  }

  grammar rules_;
  sample data_;
  std::set<const production*> unseen_;
  std::vector<std::string> failures_;
  std::uint64_t compared_ = 0;
  std::uint64_t with_rows_ = 0;
  std::uint64_t left_out_ = 0;
};

TEST_CASE("generated SELECTs agree with PostgreSQL") {
  if (!has_postgres()) return;
  const auto first = setting("MILLRACE_AGREE_SEED", 1);
  const auto cases = setting("MILLRACE_AGREE_CASES", usual_cases);
  agreement judge;
  auto seed = first;
  while (seed < first + cases) judge.run(seed++);
  // A shorter run is there to repeat a failure. Any other goes on to the rarest constructs.
  if (cases >= usual_cases) {
    while (!judge.has_seen_all() && seed < first + cases + 50'000) judge.run_if_new(seed++);
    judge.check_all_seen();
  }
  judge.check_none_failed();
}

TEST_CASE("an answer differs from PostgreSQL's in a value, a count or an order") {
  if (!has_postgres()) return;
  const auto expected = reference::postgres{}.query(
      "values (1, 0.1 + 0.2, timestamptz '2026-03-29 00:00Z', array['a b', null]),"
      "       (2, 1 / 3.0, null, null)");
  const auto first =
      R"({"a": 1, "b": 0.3, "c": "2026-03-29T09:00:00+09:00", "d": ["a b", null]})"_json;
  const auto second = R"({"a": 2, "b": 0.3333333333333333, "c": null, "d": null})"_json;
  CHECK_FALSE(reference::difference({first, second}, expected, {0}));
  CHECK_FALSE(reference::difference({second, first}, expected));
  CHECK(reference::difference({second, first}, expected, {0}));
  CHECK(reference::difference({first, first}, expected));
  CHECK(reference::difference({first, second, second}, expected));
  const auto wrong = R"({"a": true, "b": 0.30000000000001, "c": "2026-03-29T00:00:00.001Z",
                         "d": ["a b", "NULL"], "e": null})"_json;
  for (const auto& member : wrong.as_object()) {
    auto changed = first;
    changed.as_object()[member.key()] = member.value();
    CAPTURE(changed);
    CHECK(reference::difference({changed, second}, expected));
  }
}

}  // namespace
}  // namespace millrace::test
