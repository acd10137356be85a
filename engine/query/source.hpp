#pragma once

#include "engine/query/item.hpp"
#include "engine/query/tree.hpp"

namespace millrace::query {

class frame;

/// What `$` stands for in a run.
class source {
public:
  virtual ~source() = default;

  /// Feeds `out` the collection's documents in insertion order, and returns false if `out` stopped.
  /// Wrap each in `frame::own`, or in `item::borrow` if it outlives the frame. The variables bound
  /// so far are in `run`. `out` may start other scans, and a scan in an inner loop starts again
  /// for each outer tuple.
  virtual bool each_document(const scan& which, frame& run, sink out) = 0;

  /// The input as one item, asked for once in a run. By default, an array of every document.
  virtual item whole(const input& which, frame& run);
};

/// An input in memory: any plain value, an array as one collection, or an object of arrays as a
/// store. The value must outlive the frame.
class value_source final : public source {
public:
  explicit value_source(const json::value& value) : value_{value} {}
  explicit value_source(json::value&&) = delete;

  bool each_document(const scan& which, frame& run, sink out) override;
  item whole(const input& which, frame& run) override;

private:
  const json::value& value_;
};

}  // namespace millrace::query
