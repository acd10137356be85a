// Generated SELECTs, kept as views, must equal the same SELECTs run afresh after each transaction.
// MILLRACE_AGREE_SEED is the first seed, and MILLRACE_AGREE_CASES is how many to run.
#include <random>

#include <boost/algorithm/string/replace.hpp>
#include <fmt/format.h>

#include "engine/json/sort_key.hpp"
#include "engine/query/values/time_text.hpp"
#include "millrace/simulation.hpp"
#include "tests/sql/sample.hpp"
#include "tests/sql/select_generator.hpp"
#include "tests/support/setting.hpp"

namespace millrace::test {
namespace {

constexpr std::array tables{"shops", "people", "orders", "events"};
constexpr int rows_in_a_table = 9;

std::string without_parameters(std::string sql) {
  for (const auto& [name, text] : {std::pair{":two", "2"},
                                   {":rate", "0.07"},
                                   {":who", "'ana'"},
                                   {"(:ids)", "(array[1, 2, 7])"},
                                   {":since", "'2026-03-29T02:00:00+02:00'"}})
    boost::replace_all(sql, name, text);
  return sql;
}

// Rows as sorted text, unless their order counts.
std::vector<std::string> lines_of(const json::array& rows, bool is_sorted) {
  std::vector<std::string> lines;
  for (auto row : rows) {
    // Two spellings of one instant tie, so a LIMIT may take either.
    for (auto& column : row.as_object())
      if (const auto* text = column.value().if_string())
        if (const auto time = relational::parse_time(*text)) column.value() = time->instant();
    lines.push_back(to_json(with_sorted_members(row)));
  }
  if (!is_sorted) std::ranges::sort(lines);
  return lines;
}

class view_trial {
public:
  view_trial(std::uint64_t seed, const generated_select& select)
      : random_{seed},
        sim_{seed},
        sql_{without_parameters(select.ours)},
        is_sorted_{select.is_sorted},
        model_(seed % 3 == 0 ? entity_model() : plain_model()) {
    // A view is worked out on its own actor if it has a file, and by the owner if not.
    if (seed % 2 == 0) settings_.path = folder_ / "views.db";
    settings_.durability = durability::normal;
  }

  /// Returns whether the view ever had rows.
  bool run() {
    if (!settings_.path.empty()) sim_.open(model_, settings_).apply(writes(30));
    settings_.views["v"] = {sql_.c_str()};
    const auto db = sim_.open(model_, settings_);
    bool had_rows = false;
    for (const int count : {settings_.path.empty() ? 30 : 1, 1, 2, 5, 12}) {
      db.apply(writes(count));
      json::array fresh;
      try {
        fresh = db.query(sql_.c_str()).to_array();
      } catch (const error& failure) {
        if (failure.code() != errc::query_type) throw;
        continue;
      }
      const auto stored = db.view("v").rows();
      const bool agrees = lines_of(stored, is_sorted_) == lines_of(fresh, is_sorted_);
      if (!agrees) FAIL_CHECK(to_json(stored) << "\nis not\n" << to_json(fresh));
      had_rows |= !stored.empty();
    }
    CHECK_THAT(db.check().problems, Catch::Equals(std::vector<std::string>{}));
    return had_rows;
  }

private:
  std::vector<operation> writes(int count) {
    static const auto documents = documents_of(500);
    std::vector<operation> all;
    for (int i = 0; i < count; ++i) {
      const auto* table = tables.at(random_() % tables.size());
      auto document = documents[random_() % documents.size()];
      const auto id = document.at("id") = 1 + static_cast<int>(random_() % rows_in_a_table);
      if (random_() % 4 == 0)
        all.emplace_back(op::remove{table, id});
      else
        all.emplace_back(op::put{table, document});
    }
    return all;
  }

  std::mt19937_64 random_;
  temp_dir folder_;
  simulation sim_;
  std::string sql_;
  bool is_sorted_;
  json::value model_;
  options settings_;
};

TEST_CASE("generated views equal their SELECTs after each transaction") {
  const auto rules = parse_grammar(read_file(MILLRACE_SOURCE_DIR "/tests/sql/select.grammar"));
  const auto first = setting("MILLRACE_AGREE_SEED", 1);
  const auto cases = setting("MILLRACE_AGREE_CASES", 500);
  std::uint64_t with_rows = 0;
  std::uint64_t refused = 0;
  for (auto seed = first; seed < first + cases; ++seed) {
    const auto select = generate_select(rules, seed);
    CAPTURE(seed, select.ours);
    try {
      with_rows += view_trial{seed, select}.run() ? 1 : 0;
    } catch (const error& failure) {
      // The manual says that these are refused.
      CHECK_THAT(failure.what(), Catch::Contains("a view cannot recur") ||
                                     Catch::Contains("reads both sides of a full join") ||
                                     Catch::Contains("a view can only compare the clock"));
      ++refused;
    }
  }
  fmt::print("{} views compared, {} with rows; {} refused\n", cases - refused, with_rows, refused);
  CHECK(with_rows >= cases / 2);
}

}  // namespace
}  // namespace millrace::test
