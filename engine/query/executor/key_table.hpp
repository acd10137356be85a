#pragma once

#include "engine/query/executor/row_store.hpp"

namespace millrace::relational {

using key_views = std::span<const column_view>;

/// The hash of each row's keys, by row.
const std::uint32_t* hash_rows(key_views keys, selection rows, arena& memory);

/// A hash table that numbers distinct keys in the order in which they come. NULL equals NULL.
class key_table {
public:
  static constexpr std::uint32_t absent = UINT32_MAX;

  /// `as_groups` says of each part of a key whether `true` differs from 1, as in GROUP BY.
  key_table(std::vector<bool> as_groups, memory_budget* budget)
      : memory_{budget}, as_groups_{std::move(as_groups)}, width_{as_groups_.size()} {}
  key_table(std::size_t width, memory_budget* budget)
      : key_table{std::vector<bool>(width, true), budget} {}

  std::uint32_t find(key_views keys, std::uint32_t row, std::uint32_t hash) const {
    return slots_.empty() ? absent : slots_[slot_of(keys, row, hash)].number;
  }

  std::uint32_t find_or_add(key_views keys, std::uint32_t row, std::uint32_t hash) {
    if (2 * size_ >= slots_.size()) grow();
    auto& found = slots_[slot_of(keys, row, hash)];
    if (found.number == absent) found = {add(keys, row), hash};
    return found.number;
  }

  /// Adds the keys of `rows`, and returns the rows whose keys were new.
  selection add_new(key_views keys, selection rows, arena& memory);

  std::size_t size() const { return size_; }
  std::size_t bytes() const { return memory_.bytes(); }
  value key(std::size_t number, std::size_t part) const { return keys_[number * width_ + part]; }
  /// One part of the `count` keys from number `first`.
  column_view keys(std::size_t part, std::size_t first, std::size_t count, arena& memory) const;

private:
  struct slot {
    std::uint32_t number = absent;
    std::uint32_t hash = 0;
  };

  std::size_t slot_of(key_views keys, std::uint32_t row, std::uint32_t hash) const {
    const auto mask = slots_.size() - 1;
    auto place = hash & mask;
    while (slots_[place].number != absent &&
           (slots_[place].hash != hash || !holds(slots_[place].number, keys, row)))
      place = (place + 1) & mask;
    return place;
  }

  bool holds(std::uint32_t number, key_views keys, std::uint32_t row) const {
    for (std::size_t part = 0; part < width_; ++part) {
      const auto held = key(number, part);
      const auto given = keys[part][row];
      if (!equal(held, given) ||
          (held.type() != given.type() && as_groups_[part] && !same_group(held, given)))
        return false;
    }
    return true;
  }

  std::uint32_t add(key_views keys, std::uint32_t row);
  void grow();

  arena memory_;
  std::vector<bool> as_groups_;
  std::size_t width_;
  std::vector<slot> slots_;
  std::vector<value> keys_;
  std::size_t size_ = 0;
};

/// The keys in a join's hash table, as a scan on its other side sees them: a Bloom filter with one
/// hash, and the values to look up in an index.
class key_filter {
public:
  key_filter(std::uint32_t of_column, const key_table& keys, std::size_t part);

  bool may_hold(value one) const {
    const auto bit = hash(one) & mask_;
    return (bits_[bit / 64] >> (bit % 64) & 1) != 0;
  }

  std::size_t size() const { return keys_.size(); }
  value operator[](std::size_t number) const { return keys_.key(number, part_); }

  const std::uint32_t column;

private:
  const key_table& keys_;
  std::size_t part_;
  std::uint64_t mask_;
  std::vector<std::uint64_t> bits_;
};

}  // namespace millrace::relational
