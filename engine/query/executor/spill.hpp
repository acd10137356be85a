#pragma once

#include "engine/query/executor/run.hpp"
#include "engine/spool.hpp"

// Rows that wait in temporary files.
namespace millrace::relational {

/// Rows that are written, and then read once, a batch at a time.
class row_file {
public:
  explicit row_file(std::size_t width) : width_{width} {}

  void add(std::span<const column_view> views, std::uint32_t row);
  std::size_t bytes() const { return file_.size() + block_.size(); }

  /// Moves to the next batch, and returns its number of rows, which is 0 at the end.
  std::size_t next();
  std::span<const column_view> views() const { return views_; }

private:
  void end_block();

  std::size_t width_;
  text_spool file_{std::size_t{32} << 10};
  std::string block_;
  std::size_t block_rows_ = 0;
  std::vector<value> values_;
  std::vector<column_view> views_;
};

/// Rows divided among files by the hash of their keys, so that each part can be worked on alone.
class partitions {
public:
  static constexpr std::size_t count = 16;
  /// Past this depth the rows share a few keys, and dividing them again would not help.
  static constexpr std::size_t deepest = 4;

  /// `depth` is how often the rows have been divided already. `of` counts the bytes.
  partitions(const node& of, std::span<const column_id> columns, std::size_t depth);

  void add(lane& in, selection rows, const std::uint32_t* hashes);
  /// Sends one part's rows, and frees its file.
  bool send(std::size_t part, lane& in, sink out);

private:
  const node& owner_;
  std::span<const column_id> columns_;
  std::size_t depth_;
  std::vector<row_file> files_;
};

}  // namespace millrace::relational
