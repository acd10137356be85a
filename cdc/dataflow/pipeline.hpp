#pragma once

#include "cdc/dataflow/join.hpp"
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

  bool full() const { return delta_.full(); }
  view_delta take() { return std::exchange(delta_, {}); }

private:
  class spilling;

  void push(std::size_t input, std::string_view image, std::int64_t weight);

  const view_plan& plan_;
  query::frame run_;
  view_delta delta_;
  std::unique_ptr<weighted_operator> output_;
  std::optional<join_stages> joins_;
  tuple_origin from_;
};

}  // namespace millrace
