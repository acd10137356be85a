#pragma once

#include "cdc/dataflow/circuit.hpp"
#include "cdc/plain/join.hpp"
#include "engine/storage/log_format.hpp"

namespace millrace {

/// An incremental plan's operators, joined up: changes go in, and their net effect comes out. For
/// one thread. The plan outlives it.
class view_pipeline {
public:
  /// Only a plan with joins needs `storage`, which it reads and writes as changes are added. An
  /// interrupt among the `options` may throw anything but an `error`.
  explicit view_pipeline(const view_plan& plan, const view_storage* storage = nullptr,
                         query::run_options options = {});

  /// Retracts the old image and adds the new one, if the input reads the record's collection.
  void add_change(std::size_t input, const log_record& record);
  /// The same, for every input.
  void add_change(const log_record& record);

  /// Adds a stored document, as a scan gives it.
  void add_document(std::size_t input, std::int64_t rowid, json::value key, std::string_view image);

  /// Called whenever the delta fills up, even within one change, to `take` it.
  std::function<void()> when_full;

  /// A circuit only gathers what is added, until this works out its effect, with the clock at
  /// `now`. It only reads `stored`. With `storage` of its own, a pipeline calls this when it is
  /// full.
  void work_out(const view_storage& stored, bool ends_backfill = false);
  timestamp now;
  bool is_backfilling = false;

  bool full() const {
    return delta_.full() || (circuit_ && circuit_->bytes() >= view_delta::enough);
  }
  std::size_t bytes() const { return delta_.bytes; }
  view_delta take() { return std::exchange(delta_, {}); }

private:
  class spilling;

  void push(std::size_t input, std::string_view image, std::int64_t weight);

  const view_plan& plan_;
  const view_storage* storage_;
  query::frame run_;
  view_delta delta_;
  std::unique_ptr<weighted_operator> output_;
  std::optional<join_stages> joins_;
  std::optional<relational::dataflow::circuit> circuit_;
  tuple_origin from_;
};

}  // namespace millrace
