#include "cdc/live/window.hpp"

#include "cdc/plain/row.hpp"
#include "tests/support/support.hpp"

using namespace millrace;

namespace {

// A window on the first three rows, which are their own sort keys.
struct top_three {
  view_plan plan{.order = {{.mode = query::order_mode::strict}}, .end = 3};
  live_window window{plan};

  // Sets the row with this key, or without a value removes it.
  std::optional<live_window::movement> set(int key, const std::optional<json::value>& value) {
    view_delta delta;
    auto& row = delta.rows[std::to_string(key)];
    if (value) {
      row = view_row{.sort = {static_cast<char>(row_rank::shown)}, .items = to_json(*value) + '\n'};
      append_order(row->sort, plan.order[0], &*value);
    }
    return window.merge(std::move(delta));
  }

  json::array rows() const {
    json::array all;
    window.each_sorted_row([&](const view_row& row) {
      all.push_back(parse_json(row.items));
      return true;
    });
    return all;
  }
};

}  // namespace

TEST_CASE_METHOD(top_three, "live_window: it keeps spare rows, and says when they have run out") {
  for (int key = 99; key >= 0; --key) set(key, key);
  const auto kept = static_cast<int>(window.capacity());
  CHECK(std::ssize(rows()) == kept);
  for (int key = 0; key < kept - 3; ++key) set(key, std::nullopt);
  CHECK(rows() == json::array{kept - 3, kept - 2, kept - 1});
  CHECK_FALSE(window.needs_refill());

  // Rows that it has dropped sort before this one, so it cannot fill the place.
  set(100, 50);
  set(kept - 1, std::nullopt);
  CHECK(window.needs_refill());
}

TEST_CASE_METHOD(top_three, "live_window: a short answer needs no refill") {
  set(1, 1);
  set(1, std::nullopt);
  CHECK(rows().empty());
  CHECK_FALSE(window.needs_refill());
}

TEST_CASE_METHOD(top_three, "live_window: it notices numbers and strings among its sort keys") {
  for (int key = 0; key < 20; ++key) set(key, key);
  CHECK_FALSE(window.may_hide_mixed_keys());
  set(20, "past the cutoff");
  CHECK(window.may_hide_mixed_keys());
}

TEST_CASE_METHOD(top_three, "live_window: repeating each move gives the first rows of a sort") {
  std::map<int, int> model;
  live_rows shown;
  std::mt19937 random{1};
  for (int step = 0; step < 1000; ++step) {
    const auto key = static_cast<int>(random() % 8);
    const auto value = static_cast<int>(random() % 1000) * 1000 + step;  // No two are equal.
    const bool removes = random() % 2 == 0;
    model.erase(key);
    if (!removes) model[key] = value;
    const auto moved = set(key, removes ? std::nullopt : std::optional<json::value>{value});
    REQUIRE(moved);
    REQUIRE(window.apply_move(*moved, shown));

    std::set<int> sorted;
    for (const auto& entry : model) sorted.insert(entry.second);
    json::array expected(sorted.begin(), sorted.end());
    expected.resize(std::min<std::size_t>(expected.size(), 3));
    REQUIRE(shown.snapshot() == expected);
  }
}
