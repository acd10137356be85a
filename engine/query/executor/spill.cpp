#include "engine/query/executor/spill.hpp"

namespace millrace::relational {
namespace {

// A block is this header and then its rows. A value is its own bytes, and any that it borrows.
struct block_header {
  std::size_t rows;
  std::size_t bytes;
};

template <class T>
std::string_view bytes_in(const T& plain) {
  return {reinterpret_cast<const char*>(&plain), sizeof plain};
}

template <class T>
T take_plain(std::string_view& rest) {
  T plain;
  rest.copy(reinterpret_cast<char*>(&plain), sizeof plain);
  rest.remove_prefix(sizeof plain);
  return plain;
}

}  // namespace

void row_file::add(std::span<const column_view> views, std::uint32_t row) {
  constexpr std::size_t block_bytes = std::size_t{32} << 10;
  for (const auto view : views) {
    const auto next = view[row];
    block_ += bytes_in(next);
    if (next.borrows()) block_ += next.bytes();
  }
  if (++block_rows_ == batch_rows || block_.size() >= block_bytes) end_block();
}

void row_file::end_block() {
  file_.append(bytes_in(block_header{block_rows_, block_.size()}));
  file_.append(block_);
  block_.clear();
  block_rows_ = 0;
}

std::size_t row_file::next() {
  if (block_rows_ > 0) end_block();
  block_.clear();
  file_.read(block_, sizeof(block_header));
  std::string_view rest = block_;
  if (rest.empty()) return 0;
  const auto [rows, bytes] = take_plain<block_header>(rest);
  block_.clear();
  file_.read(block_, bytes);
  rest = block_;
  values_.resize(rows * width_);
  for (std::size_t row = 0; row < rows; ++row)
    for (std::size_t column = 0; column < width_; ++column) {
      auto& read = values_[column * rows + row] = take_plain<value>(rest);
      if (!read.borrows()) continue;
      read = read.pointing_to(rest);
      rest.remove_prefix(read.bytes().size());
    }
  views_.resize(width_);
  for (std::size_t column = 0; column < width_; ++column)
    views_[column] = {&values_[column * rows]};
  return rows;
}

partitions::partitions(const node& of, std::span<const column_id> columns, std::size_t depth)
    : owner_{of}, columns_{columns}, depth_{depth} {
  for (std::size_t part = 0; part < count; ++part) files_.emplace_back(columns.size());
}

void partitions::add(lane& in, selection rows, const std::uint32_t* hashes) {
  const auto views = in.views_of(columns_);
  // Each depth takes other bits, and none that a hash table uses as they are.
  for (const auto row : rows)
    files_[(mix(hashes[row]) >> (60 - 4 * depth_)) % count].add(views, row);
}

bool partitions::send(std::size_t part, lane& in, sink out) {
  auto file = std::move(files_[part]);
  if (auto* measured = in.owner.measured(owner_)) measured->spilled_bytes += file.bytes();
  while (const auto rows = file.next()) {
    const arena::scope batch{in.scratch};
    in.owner.interrupt();
    in.bind(columns_, file.views());
    if (!out.take(in, first_rows(rows))) return false;
  }
  return true;
}

}  // namespace millrace::relational
