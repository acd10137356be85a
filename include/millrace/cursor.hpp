#pragma once

#include <functional>
#include <iterator>
#include <optional>
#include <utility>

#include "millrace/handle.hpp"
#include "millrace/json.hpp"

namespace millrace {

/// The items of one consistent read, for one pass. It takes constant memory whatever their number,
/// and holds no lock or snapshot, so it may be read slowly and may outlive its store.
class cursor {
public:
  explicit cursor(std::function<std::optional<json::value>()> next) : next_{std::move(next)} {}
  cursor(cursor&&) = default;
  cursor& operator=(cursor&&) = default;

  /// The next item, or nothing at the end.
  std::optional<json::value> next() {
    if (!next_) detail::throw_moved_from();
    return next_();
  }

  /// All the remaining items.
  json::array to_array() {
    json::array items;
    while (auto item = next()) items.push_back(*std::move(item));
    return items;
  }

  class iterator {
  public:
    using value_type = json::value;
    using difference_type = std::ptrdiff_t;

    explicit iterator(cursor& items) : items_{&items}, item_{items.next()} {}
    json::value& operator*() const { return *item_; }
    iterator& operator++() { return item_ = items_->next(), *this; }
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t) const { return !item_; }

  private:
    cursor* items_;
    mutable std::optional<json::value> item_;
  };

  iterator begin() { return iterator{*this}; }
  static std::default_sentinel_t end() { return {}; }

private:
  std::function<std::optional<json::value>()> next_;
};

}  // namespace millrace
