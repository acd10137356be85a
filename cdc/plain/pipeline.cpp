#include "cdc/plain/pipeline.hpp"

#include "engine/invariant.hpp"
#include "engine/query/evaluate.hpp"
#include "engine/query/phrase.hpp"
#include "engine/query/sql/key.hpp"
#include "engine/storage/sqlite/jsonb.hpp"

namespace millrace {
namespace {

json::value read(const view_input& input, std::string_view image) {
  return input.members ? jsonb::decode_members(image, *input.members) : jsonb::decode(image);
}

// Worth asking only before a join, where one row can have a great many partners.
bool reads_the_same(const view_input& input, const log_record& record) {
  if (!input.members || record.old_image.empty() || record.new_image.empty()) return false;
  try {
    return to_json(read(input, record.old_image)) == to_json(read(input, record.new_image));
  } catch (const error&) {
    return false;
  }
}

bool passes_guards(const view_input& input, const query::item& document, query::frame& run) {
  if (input.guards.empty() || (input.loop->unpacks && document->is_array())) return true;
  run.set(input.loop->slot, document);
  return std::ranges::all_of(input.guards, [&](const auto& test) { return truth(*test, run); });
}

}  // namespace

// Stands before the output, since one change can fan out to more tuples than memory should hold.
class view_pipeline::spilling final : public weighted_operator {
public:
  explicit spilling(view_pipeline& owner)
      : owner_{owner}, output_{make_output(owner.plan_, owner.run_, owner.delta_)} {}

  void push(tuple_origin& from, std::int64_t weight) override {
    if (owner_.full() && owner_.when_full) owner_.when_full();
    output_->push(from, weight);
  }

  void fail(const tuple_origin& from, std::int64_t weight, const error& failure) override {
    output_->fail(from, weight, failure);
  }

private:
  view_pipeline& owner_;
  std::unique_ptr<weighted_operator> output_;
};

view_pipeline::view_pipeline(const view_plan& plan, const view_storage* storage,
                             query::run_options options)
    : plan_{plan},
      storage_{storage},
      run_{plan.program, std::move(options)},
      output_{std::make_unique<spilling>(*this)} {
  INVARIANT(!plan.rerun_reason && (storage != nullptr || !plan.has_joins()));
  if (plan.has_joins()) joins_.emplace(plan, run_, *storage, *output_);
  if (plan.circuit) circuit_.emplace(*plan.circuit);
}

void view_pipeline::work_out(const view_storage& stored, bool ends_backfill) {
  if (!circuit_) return;
  const auto set = [&](key_space space, std::string_view key, std::optional<view_row> row) {
    delta_.bytes += 2 * sizeof row + key.size() + (row ? row->items.size() : 0);
    delta_.rows.insert_or_assign(static_cast<char>(space) + std::string{key}, std::move(row));
  };
  const auto set_row = [&](std::string_view order,
                           std::optional<relational::dataflow::named_row> row) {
    set(key_space::tuple, order,
        row ? std::optional{view_row{.name = std::move(row->name), .items = row->text + '\n'}}
            : std::nullopt);
  };
  const auto set_failure = [&](const std::string& failure, bool is_present) {
    set(key_space::failure, failure,
        is_present ? std::optional{view_row{.failure = failure}} : std::nullopt);
  };
  const auto make_room = [&] {
    if (delta_.full() && when_full) when_full();
  };
  circuit_->run(stored.circuit_state(), delta_.state, delta_.bytes,
                {now, is_backfilling, ends_backfill, set_row, set_failure, make_room});
}

void view_pipeline::add_change(const log_record& record) {
  for (std::size_t input = 0; input < plan_.inputs.size(); ++input) add_change(input, record);
}

void view_pipeline::add_change(std::size_t input, const log_record& record) {
  if (record.collection != plan_.inputs[input].collection) return;
  if (joins_ && reads_the_same(plan_.inputs[input], record)) return;
  from_.assign(1, {input, record.rowid, 0, key_of(record)});
  if (!record.old_image.empty())
    push(input, record.old_image, record.expired && plan_.keeps_expired ? kept_weight : -1);
  if (!record.new_image.empty()) push(input, record.new_image, +1);
}

void view_pipeline::add_document(std::size_t input, std::int64_t rowid, json::value key,
                                 std::string_view image) {
  from_.assign(1, {input, rowid, 0, std::move(key)});
  push(input, image, +1);
}

void view_pipeline::push(std::size_t input, std::string_view image, std::int64_t weight) {
  if (circuit_) {
    circuit_->add(input, from_.front().rowid, from_.front().key, image, weight);
    if (storage_ != nullptr && circuit_->bytes() >= view_delta::enough) work_out(*storage_);
    return;
  }
  const auto& source = plan_.inputs[input];
  auto& next = joins_ ? joins_->entry(input) : *output_;
  from_.front().ordinal = 0;
  next.attempt(from_, weight, [&] {
    auto stored = read(source, image);
    if (select::needs_attached_key(plan_.original)) select::attach_key(stored, from_.front().key);
    const auto document = run_.own(std::move(stored), image.size());
    if (!passes_guards(source, document, run_)) return;
    each_tuple_of(*source.phrase->as<query::phrase>(), *source.driver, document, run_, [&] {
      next.attempt(from_, weight, [&] { next.push(from_, weight); });
      ++from_.front().ordinal;
      return true;
    });
  });
}

}  // namespace millrace
