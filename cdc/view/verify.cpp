#include "cdc/view/verify.hpp"

#include <fmt/format.h>

#include "engine/json/writer.hpp"
#include "engine/query/evaluate.hpp"
#include "engine/spool.hpp"
#include "engine/sqlite/jsonb.hpp"

namespace millrace {
namespace {

// The tables as they were at a past position: each later change is undone by its old image.
class past_source final : public query::source {
public:
  past_source(sqlite::connection& db, const table_set& tables, log_position position)
      : db_{db}, tables_{tables} {
    change_log{db}.scan(position, [&](const log_record& record) {
      undone_[std::string{record.collection}].try_emplace(record.rowid, record.old_image);
      return true;
    });
  }

  bool each_document(const query::scan& which, query::frame& run, query::sink out) override {
    const auto emit = [&](std::string_view image) {
      return image.empty() || out(run.own(jsonb::decode(image), image.size()));
    };
    const auto& undone = undone_[which.collection];
    auto past = undone.begin();
    for (auto row = tables_.at(which.collection).scan(db_); row.step();) {
      for (; past != undone.end() && past->first <= row.integer(1); ++past)
        if (!emit(past->second)) return false;
      if (!undone.contains(row.integer(1)) && !emit(row.bytes(0))) return false;
    }
    return std::all_of(past, undone.end(), [&](const auto& last) { return emit(last.second); });
  }

private:
  sqlite::connection& db_;
  const table_set& tables_;
  std::map<std::string, std::map<std::int64_t, std::string>> undone_;
};

struct answer {
  cursor items;
  std::optional<error> failure;
};

template <class Produce>
answer answer_of(const Produce& produce) {
  spool items;
  std::optional<error> failure;
  try {
    produce([&](json::value item) { items.add(std::move(item)); });
  } catch (const error& thrown) {
    if (thrown.code() == errc::database) throw;
    failure = thrown;
  }
  return {std::move(items).finish(), failure};
}

std::string describe(const std::optional<json::value>& row) {
  return row ? excerpt(*row) : "nothing";
}

}  // namespace

std::optional<std::string> find_difference(sqlite::connection& db, const stored_view& view,
                                           const table_set& tables) {
  past_source input{db, tables, view.progress(db).position};
  auto stored = answer_of([&](const auto& add) { view.each_item(db, add); });
  auto fresh = answer_of([&](const auto& add) {
    auto whole = view.plan().original;
    whole.limits.memory_bytes = std::numeric_limits<std::size_t>::max();
    query::frame run{whole, {.input = &input, .groups_by_key = true}};
    run_program(whole, run, [&](const query::item& next) {
      add(parse_json(to_json(*next)));  // As it would be stored: an infinity is an error.
      return true;
    });
  });

  if (stored.failure && fresh.failure) return std::nullopt;
  if (stored.failure) return fmt::format("only the stored rows fail: {}", stored.failure->what());
  if (fresh.failure) return fmt::format("only the query fails: {}", fresh.failure->what());
  for (std::size_t number = 1;; ++number) {
    const auto has = stored.items.next();
    const auto wanted = fresh.items.next();
    if (!has && !wanted) return std::nullopt;
    if (!has || !wanted || !json_equal(*has, *wanted))
      return fmt::format("row {} is {}, but the query gives {}", number, describe(has),
                         describe(wanted));
  }
}

}  // namespace millrace
