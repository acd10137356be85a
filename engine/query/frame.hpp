#pragma once

#include <any>
#include <chrono>
#include <functional>
#include <map>
#include <variant>
#include <vector>

#include "engine/query/item.hpp"
#include "engine/query/program.hpp"
#include "engine/query/source.hpp"

namespace millrace::query {

struct run_options {
  /// What `$` reads. It may be null if no evaluated node reads it. It outlives the frame.
  source* input = nullptr;

  /// The values of the externals, by name. It outlives the frame.
  const json::object* externals = nullptr;

  /// Called every few microseconds of work. It stops the run by throwing.
  std::function<void()> interrupt;

  /// Whether groups come in the order of their keys' `append_sort_key` bytes, joined, and not in
  /// order of first appearance.
  bool groups_by_key = false;

  /// Set if the run has a deadline, for work that cannot be interrupted once it has begun.
  std::function<std::chrono::milliseconds()> time_left;
};

/// A variable's value: an item or none, several items, or an error that reading it raises.
using slot_value = std::variant<item, std::shared_ptr<const sequence>, error>;

/// All that changes while a program runs. It serves one thread, and stays usable after an error.
class frame {
public:
  /// The frame must not outlive the program's tree.
  explicit frame(const program& compiled, run_options options = {});
  frame(const frame&) = delete;
  frame& operator=(const frame&) = delete;

  const slot_value& get(slot_id slot) const { return slots_[slot]; }

  /// `item{}` is the empty sequence.
  void set(slot_id slot, slot_value value) { slots_[slot] = std::move(value); }
  void set(slot_id slot, const item& value) { slots_[slot] = value; }

  /// An item that owns `value`. `bytes` is roughly its size in memory, if the caller knows it.
  item own(json::value value);
  item own(json::value value, std::size_t bytes);
  item own_text(std::string_view text);

  /// `value` without whatever it is a part of, for keeping long.
  item detach(const item& value);

  /// Counts the evaluation of a node against `limits::steps`.
  void step(const node& at) {
    if (steps_left_-- == 0) refuse_step(at);
    tick();
  }

  /// Every loop reports its work here, so that the interrupt hook is polled.
  void tick(std::size_t work = 1) {
    work_ += work;
    if (work_ >= work_between_polls) poll();
  }

  /// Calls the interrupt hook now, ahead of work whose length is unknown.
  void poll();

  /// Whether work of this length, begun now, would end well past the deadline.
  bool could_overrun(std::chrono::milliseconds work) const;

  /// Reports work that takes one pass over `value`.
  void tick_over(const json::value& value) {
    if (value.is_structured()) return poll();
    tick(value.is_string() ? 1 + value.get_string().size() / 16 : 1);
  }

  bool each_document(const scan& which, sink out);
  const item& whole(const input& which);

  /// Runs `action` while the scan `which` yields `document` alone.
  bool with_document(const scan& which, const item& document, function_ref<bool()> action);

  /// A place in which the operator at `site` may keep something between its evaluations.
  std::any& memo(const node& site) { return memos_[&site]; }

  budget& memory() { return memory_; }
  const query::limits& limits() const { return limits_; }
  const run_options& options() const { return options_; }

private:
  static constexpr std::size_t work_between_polls = 1024;

  [[noreturn]] void refuse_step(const node& at);
  source& input_source() const;

  query::limits limits_;
  run_options options_;
  budget memory_;  // Outlives the items below.
  std::size_t steps_left_;
  std::size_t work_ = 0;
  std::vector<slot_value> slots_;
  std::map<std::string, item> wholes_;
  std::map<const node*, std::any> memos_;
  std::pair<const scan*, const item*> pinned_{};
};

/// Pays for an array or an object while it is put together, and keeps it from nesting too deep.
class builder {
public:
  builder(frame& run, std::string_view doc_path)
      : run_{run}, doc_path_{doc_path}, cost_{run.memory()} {}

  /// The value of `child`, to be stored as an element or as the member `name`.
  json::value adopt(item child, std::string_view name = {});

  /// Pays for a value that is already there.
  void pay_for(const json::value& value, std::size_t depth = 0);

  item finish(json::value&& built) { return {std::move(built), std::move(cost_)}; }

private:
  frame& run_;
  std::string_view doc_path_;
  lease cost_;
};

/// Pays for a string while it is put together. None outgrows a document, which keeps one pass over
/// any string short.
class text_builder {
public:
  explicit text_builder(frame& run) : run_{run}, cost_{run.memory()} {}

  void append(std::string_view more) {
    if (text_.size() + more.size() > max_document_bytes) refuse();
    cost_.add(2 * more.size());  // A growing string may hold twice what it uses.
    run_.tick(1 + more.size() / 16);
    text_.append(more);
  }

  item finish() { return {std::move(text_), std::move(cost_)}; }

private:
  [[noreturn]] static void refuse();

  frame& run_;
  lease cost_;
  json::string text_;
};

}  // namespace millrace::query
