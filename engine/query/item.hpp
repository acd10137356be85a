#pragma once

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "engine/query/function_ref.hpp"
#include "millrace/json.hpp"

// What flows through a run. None of it may outlive its frame or be used by two threads at once.
namespace millrace::query {

/// The memory that a run may still take.
struct budget {
  std::size_t limit;
  std::size_t used = 0;
};

/// Bytes that count against a budget until this is destroyed.
class lease {
public:
  explicit lease(budget& from) : from_{&from} {}
  lease(lease&& other) noexcept : from_{other.from_}, bytes_{std::exchange(other.bytes_, 0)} {}
  lease& operator=(lease&& other) noexcept {
    std::swap(from_, other.from_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~lease() { from_->used -= bytes_; }

  /// Call it before allocating. Throws JQ2009 if the budget is spent.
  void add(std::size_t bytes) {
    if (bytes > from_->limit - from_->used) refuse();
    from_->used += bytes;
    bytes_ += bytes;
  }

private:
  [[noreturn]] void refuse() const;

  budget* from_;
  std::size_t bytes_ = 0;
};

/// One JSON value, or none. It is cheap to copy, and keeps alive the value that it is part of.
class item {
public:
  item() noexcept {}
  item(const item& other) noexcept { share(other); }
  item(item&& other) noexcept { steal(other); }
  item& operator=(item other) noexcept {
    drop();
    steal(other);
    return *this;
  }
  ~item() { drop(); }

  /// Owns `value`, whose memory `cost` covers. `frame::own` works the cost out.
  item(json::value&& value, lease cost);

  /// Refers to a value that outlives every use of the item.
  static item borrow(const json::value& value) noexcept {
    item result;
    result.value_ = &value;
    return result;
  }

  static item null() noexcept;
  static item boolean(bool value) noexcept;
  static item number(double value);

  static item integer(std::int64_t value) noexcept {
    item result;
    result.value_ = std::construct_at(&result.number_, value);
    return result;
  }

  /// A copy of a JSON number, which takes no allocation.
  static item copy_number(const json::value& number) noexcept {
    item result;
    result.hold(number);
    return result;
  }

  /// An item for a value that lies within this one.
  item part(const json::value& inner) const noexcept {
    if (inner.is_number()) return copy_number(inner);
    item result = borrow(inner);
    result.owner_ = owner_;
    if (owner_ != nullptr) ++owner_->uses;
    return result;
  }

  /// Whether holding this also holds a larger value.
  bool is_part() const noexcept { return owner_ != nullptr && value_ != &owner_->value; }

  /// The value, free of the run. It is moved out if nothing else holds it, and copied otherwise.
  json::value release() &&;

  explicit operator bool() const noexcept { return value_ != nullptr; }
  const json::value* get() const noexcept { return value_; }
  const json::value& operator*() const noexcept { return *value_; }
  const json::value* operator->() const noexcept { return value_; }

private:
  struct box {
    json::value value;
    lease cost;
    std::size_t uses = 1;
  };

  static void destroy(box* owner) noexcept;

  void drop() noexcept {
    if (owner_ != nullptr && --owner_->uses == 0) destroy(owner_);
  }

  void hold(const json::value& number) noexcept {
    value_ = number.is_int64()    ? std::construct_at(&number_, number.get_int64())
             : number.is_double() ? std::construct_at(&number_, number.get_double())
                                  : std::construct_at(&number_, number.get_uint64());
  }

  void point_like(const item& other) noexcept {
    owner_ = other.owner_;
    value_ = other.value_;
    if (value_ == &other.number_) hold(other.number_);
  }

  void share(const item& other) noexcept {
    point_like(other);
    if (owner_ != nullptr) ++owner_->uses;
  }

  void steal(item& other) noexcept {
    point_like(other);
    other.value_ = nullptr;
    other.owner_ = nullptr;
  }

  const json::value* value_ = nullptr;
  box* owner_ = nullptr;
  union {
    json::value number_;  // A number owns nothing, so it is never destroyed.
  };
};

/// Takes the items of a sequence one by one, and returns whether it wants more. A function that
/// feeds a sink returns false if the sink stopped it.
using sink = function_ref<bool(const item&)>;

/// Items held in memory, and paid for.
class sequence {
public:
  explicit sequence(budget& memory) : cost_{memory} {}

  void push_back(item next) {
    cost_.add(2 * sizeof(item));  // A vector may hold twice what it uses.
    items_.push_back(std::move(next));
  }

  std::size_t size() const { return items_.size(); }
  auto begin() const { return items_.begin(); }
  auto end() const { return items_.end(); }
  auto begin() { return items_.begin(); }
  auto end() { return items_.end(); }

private:
  std::vector<item> items_;
  lease cost_;
};

}  // namespace millrace::query
