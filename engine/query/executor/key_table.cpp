#include "engine/query/executor/key_table.hpp"

#include <bit>

namespace millrace::relational {

const std::uint32_t* hash_rows(key_views keys, selection rows, arena& memory) {
  auto* hashes = memory.allocate<std::uint32_t>(rows.back() + 1);
  for (const auto row : rows) hashes[row] = 0;
  constexpr std::uint32_t odd_multiplier = 0x9E37'79B1;
  for (const auto key : keys)
    for (const auto row : rows)
      hashes[row] = hashes[row] * odd_multiplier + static_cast<std::uint32_t>(hash(key[row]));
  return hashes;
}

selection key_table::add_new(key_views keys, selection rows, arena& memory) {
  const auto* hashes = hash_rows(keys, rows, memory);
  auto* fresh = memory.allocate<std::uint32_t>(rows.size());
  std::size_t count = 0;
  for (const auto row : rows)
    if (const auto next = size_; find_or_add(keys, row, hashes[row]) == next) fresh[count++] = row;
  return {fresh, count};
}

column_view key_table::keys(std::size_t part, std::size_t first, std::size_t count,
                            arena& memory) const {
  auto* values = memory.allocate<value>(count);
  for (std::size_t i = 0; i < count; ++i) values[i] = key(first + i, part);
  return {values};
}

std::uint32_t key_table::add(key_views keys, std::uint32_t row) {
  for (const auto part : keys) keys_.push_back(part[row].kept_in(memory_));
  return static_cast<std::uint32_t>(size_++);
}

void key_table::grow() {
  constexpr std::size_t least = 16;
  const auto count = std::max(least, 2 * slots_.size());
  memory_.charge((count - slots_.size()) * (sizeof(slot) + width_ * sizeof(value) / 2));
  keys_.reserve(count / 2 * width_);
  for (const auto moved : std::exchange(slots_, std::vector<slot>(count))) {
    if (moved.number == absent) continue;
    auto place = moved.hash & (count - 1);
    while (slots_[place].number != absent) place = (place + 1) & (count - 1);
    slots_[place] = moved;
  }
}

key_filter::key_filter(std::uint32_t of_column, const key_table& keys, std::size_t part)
    : column{of_column},
      keys_{keys},
      part_{part},
      mask_{std::bit_ceil(32 * keys.size() + 1024) - 1},
      bits_(mask_ / 64 + 1) {
  for (std::size_t number = 0; number < size(); ++number) {
    const auto bit = hash((*this)[number]) & mask_;
    bits_[bit / 64] |= std::uint64_t{1} << (bit % 64);
  }
}

}  // namespace millrace::relational
