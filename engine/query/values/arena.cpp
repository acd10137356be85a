#include "engine/query/values/arena.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "millrace/error.hpp"

namespace millrace::relational {

void memory_budget::take(std::size_t bytes) {
  if (used_.fetch_add(bytes) + bytes <= limit_) return;
  used_ -= bytes;
  throw error{errc::query_limit,
              fmt::format("the query needs more than its {} bytes of memory; filter earlier, or "
                          "select fewer columns",
                          limit_)};
}

arena::~arena() {
  if (budget_ != nullptr) budget_->give_back(bytes_);
}

std::string_view arena::copy(std::string_view bytes) {
  auto* start = allocate<char>(bytes.size());
  std::ranges::copy(bytes, start);
  return {start, bytes.size()};
}

void arena::charge(std::size_t bytes) {
  if (budget_ != nullptr) budget_->take(bytes);
  bytes_ += bytes;
}

void arena::grow(std::size_t size) {
  constexpr std::size_t least = 1024;
  constexpr std::size_t most = std::size_t{256} << 10;
  const auto next = blocks_.begin() + static_cast<std::ptrdiff_t>(used_blocks_);
  auto spare =
      std::find_if(next, blocks_.end(), [&](const block& one) { return one.size >= size; });
  if (spare == blocks_.end()) {
    size = std::max(size, std::clamp(bytes_ / 2, least, most));
    charge(size);
    // NOLINTNEXTLINE(*-avoid-c-arrays)
    spare = blocks_.insert(spare, {std::make_unique_for_overwrite<std::byte[]>(size), size});
  }
  std::swap(*spare, blocks_[used_blocks_]);
  free_ = {blocks_[used_blocks_].bytes.get(), blocks_[used_blocks_].size};
  ++used_blocks_;
}

}  // namespace millrace::relational
