#pragma once

#include "cdc/log_format.hpp"
#include "cdc/view/operators.hpp"

namespace millrace {

/// A view's operators, joined up: changes go in, and their net effect comes out. For one thread.
class view_pipeline {
public:
  /// The plan outlives the pipeline.
  explicit view_pipeline(const view_plan& plan)
      : plan_{plan}, run_{plan.program}, output_{make_output(plan, run_, delta_)} {}

  /// Retracts the old image and adds the new one, if `input` reads the record's collection.
  void add_change(const view_input& input, const log_record& record) {
    if (record.collection != input.collection) return;
    const auto key = key_of(record);
    if (!record.old_image.empty())
      push_document({input, record.rowid, key}, record.old_image, -1, run_, *output_);
    if (!record.new_image.empty()) add_document({input, record.rowid, key}, record.new_image);
  }

  void add_change(const log_record& record) {
    for (const auto& input : plan_.inputs) add_change(input, record);
  }

  void add_document(const tuple_origin& from, std::string_view image) {
    push_document(from, image, +1, run_, *output_);
  }

  bool full() const { return delta_.full(); }
  view_delta take() { return std::exchange(delta_, {}); }

private:
  const view_plan& plan_;
  query::frame run_;
  view_delta delta_;
  std::unique_ptr<weighted_operator> output_;
};

}  // namespace millrace
