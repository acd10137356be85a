#include "cdc/views/verify.hpp"

#include <fmt/format.h>

#include "cdc/plain/merge.hpp"
#include "cdc/plain/pipeline.hpp"
#include "engine/json/writer.hpp"
#include "engine/query/evaluate.hpp"
#include "engine/query/planner/compile.hpp"
#include "engine/query/planner/scan_plan.hpp"
#include "engine/spool.hpp"
#include "engine/storage/scratch.hpp"
#include "engine/storage/sqlite/jsonb.hpp"

namespace millrace {
namespace {

using text_sink = query::function_ref<void(std::string_view)>;

constexpr std::size_t max_evaluator_bytes = std::size_t{64} << 20;

// The tables as they were at a past position: each later change is undone by its old image. The
// views of one tree are at that position already.
class past_source final : public query::source {
public:
  past_source(sqlite::connection& db, const view_tree& tree, log_position position)
      : db_{db}, tables_{tree.tables()} {
    undone_->execute(
        "CREATE TABLE undone (collection TEXT, id INT, image BLOB, key TEXT, "
        "PRIMARY KEY (collection, id))");
    change_log{db}.scan(position, [&](const log_record& record) {
      if (std::ranges::count(tree.collections(), record.collection) == 0) return true;
      is_present_ = false;
      undone_->run("INSERT OR IGNORE INTO undone VALUES (?, ?, ?, ?)", record.collection,
                   record.rowid, sqlite::blob{record.old_image}, to_json(key_of(record)));
      return true;
    });
  }

  bool is_present() const { return is_present_; }

  using row_visitor = query::function_ref<bool(std::int64_t, json::value key, std::string_view)>;

  bool each_row(const std::string& collection, row_visitor visit) {
    auto past = undone_->query("SELECT id, image, key FROM undone WHERE collection = ? ORDER BY id",
                               collection);
    const auto emit_past = [&] {
      return past.bytes(1).empty() ||
             visit(past.integer(0), parse_json(past.bytes(2)), past.bytes(1));
    };
    const auto& table = tables_.at(collection);
    bool has_past = past.step();
    for (auto row = table.scan(db_); row.step();) {
      bool is_undone = false;
      for (; has_past && past.integer(0) <= row.integer(1); has_past = past.step()) {
        is_undone = past.integer(0) == row.integer(1);
        if (!emit_past()) return false;
      }
      if (!is_undone && !visit(row.integer(1), table.scanned_key(row), row.bytes(0))) return false;
    }
    for (; has_past; has_past = past.step())
      if (!emit_past()) return false;
    return true;
  }

  bool each_document(const query::scan& which, query::frame& run, query::sink out) override {
    return each_row(which.collection,
                    [&](std::int64_t, const json::value&, std::string_view image) {
                      return out(run.own(jsonb::decode(image), image.size()));
                    });
  }

  timestamp time;  ///< For a view that reads the clock.

private:
  sqlite::connection& db_;
  const table_set& tables_;
  std::unique_ptr<sqlite::connection> undone_ = open_scratch();
  bool is_present_ = true;
};

void evaluate(const stored_view& view, past_source& input, text_sink add) {
  const auto& plan = view.plan;
  auto whole = plan.original;
  // An incremental view that needs more memory is checked by `rebuild` instead.
  whole.limits.memory_bytes =
      view.query ? std::numeric_limits<std::size_t>::max() : max_evaluator_bytes;
  query::frame run{
      whole,
      {.input = &input,
       .groups_by_key = !view.query || planner::is_sql(view.defined.body.at("query"))}};
  run_program(whole, run, [&](const query::item& next) {
    add(to_document_json(*next));  // As it would be stored: an infinity is an error.
    return true;
  });
}

void rebuild_state(const view_plan& plan, past_source& input,
                   query::function_ref<void(const view_storage&)> use) {
  const auto scratch = open_scratch();
  view_storage::install(*scratch);
  const view_storage storage{*scratch, 0};
  view_pipeline pipeline{plan, &storage};
  const auto store = [&](const view_delta& delta) {
    merge(plan, storage, delta, [](auto, auto*, auto*) {});
  };
  pipeline.when_full = [&] { store(pipeline.take()); };
  pipeline.now = input.time;
  pipeline.is_backfilling = true;
  for (auto index = plan.inputs.size(); index-- > 0;)
    input.each_row(plan.inputs[index].collection,
                   [&](std::int64_t rowid, json::value key, std::string_view image) {
                     pipeline.add_document(index, rowid, std::move(key), image);
                     return true;
                   });
  pipeline.work_out(storage, true);
  store(pipeline.take());
  store(initial_delta(plan));
  use(storage);
}

// Computes the answer with the view's own operators. The evaluator's nested loops would take too
// long over a join, and it cannot skip a failure.
void rebuild(const view_plan& plan, past_source& input, text_sink add) {
  rebuild_state(plan, input, [&](const view_storage& storage) {
    read_answer(plan, storage, [&](const auto& item) { add(item.text); });
  });
}

// Checks a view that still counts expired documents. Each stored group must count at least the
// remaining documents, and must match the query if it counts no more.
std::optional<std::string> compare_remaining(const view_plan& plan, const view_storage& stored,
                                             past_source& input) {
  std::optional<std::string> difference;
  rebuild_state(plan, input, [&](const view_storage& fresh) {
    fresh.each_key([&](std::string_view key) {
      if (difference || key.front() != static_cast<char>(key_space::group)) return;
      const auto wanted = *fresh.find(key);
      const auto has = stored.find(key);
      const auto expired = (has ? tuples_in(has->state) : -1) - tuples_in(wanted.state);
      if (expired < 0)
        difference = fmt::format("the group {} lacks some stored documents", wanted.row.name);
      else if (expired == 0 && has->row.items != wanted.row.items)
        difference = fmt::format("the group {} is not what the query gives", wanted.row.name);
    });
  });
  return difference;
}

struct answer {
  cursor items;
  std::optional<error> failure;
};

answer answer_of(query::function_ref<void(text_sink)> produce) {
  spool items;
  std::optional<error> failure;
  try {
    produce([&](std::string_view item) { items.add(parse_json(item)); });
  } catch (const error& thrown) {
    if (thrown.code() == errc::database) throw;
    failure = thrown;
  }
  return {std::move(items).finish(), failure};
}

std::string describe(const std::optional<json::value>& row) {
  return row ? excerpt(*row) : "nothing";
}

std::optional<std::string> compare(answer stored, answer fresh) {
  // If several documents are at fault, the two answers may fail on different ones.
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

std::optional<std::string> compare_collection(sqlite::connection& db, const stored_view& view,
                                              const document_table& table) {
  std::optional<std::string> difference;
  std::size_t unmatched = 0;
  for (auto row = table.scan(db); row.step();) ++unmatched;
  const auto listed = answer_of([&](text_sink) {
    read_answer(view.plan, view.storage(db), [&](const view_item& item) {
      const auto name = item.name();
      const auto held = table.get(db, parse_json(name));
      if (held && json_equal(*held, parse_json(item.text)))
        --unmatched;
      else
        difference = fmt::format("its collection has {} under the key {}", describe(held), name);
    });
  });
  if (listed.failure) return std::nullopt;
  if (!difference && unmatched != 0) return "its collection has rows that the view does not";
  return difference;
}

}  // namespace

std::optional<std::string> find_difference(sqlite::connection& db, const view_tree& tree,
                                           std::size_t view) {
  const auto& checked = *tree.views()[view];
  const auto& plan = checked.plan;
  past_source input{db, tree, read_progress(db, checked.name()).position};
  input.time = checked.clock(db).time;
  if (holds_history(db, checked.name())) {
    if (auto difference = compare_remaining(plan, checked.storage(db), input)) return difference;
    return compare_collection(db, checked, tree.tables().at(checked.name()));
  }
  auto stored = answer_of([&](text_sink add) {
    read_answer(plan, checked.storage(db), [&](const auto& item) { add(item.text); });
  });
  auto fresh = answer_of([&](text_sink add) {
    if (checked.query && input.is_present())
      for (const auto& item : checked.run(db)) add(to_document_json(item));
    else if (!checked.query && (plan.circuit || plan.has_joins() || plan.skips_failures))
      rebuild(plan, input, add);
    else
      evaluate(checked, input, add);
  });
  // The evaluator may have run out of memory, or failed on a document that the view filters out.
  if (fresh.failure && !checked.query && !plan.circuit)
    fresh = answer_of([&](text_sink add) { rebuild(plan, input, add); });
  if (auto difference = compare(std::move(stored), std::move(fresh))) return difference;
  return compare_collection(db, checked, tree.tables().at(checked.name()));
}

}  // namespace millrace
