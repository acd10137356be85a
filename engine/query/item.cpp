#include "engine/query/item.hpp"

#include <fmt/format.h>

#include "engine/json/number.hpp"
#include "engine/query/tree.hpp"

namespace millrace::query {

void lease::refuse() const {
  fail(errc::query_limit,
       fmt::format("the query needs more than its {} KiB of memory; filter earlier, take a window "
                   "with $subsequence, or raise the limit",
                   from_->limit >> 10),
       "");
}

item::item(json::value&& value, lease cost) {
  cost.add(sizeof(box));
  owner_ = new box{std::move(value), std::move(cost)};
  value_ = &owner_->value;
}

void item::destroy(box* owner) noexcept {
  delete owner;
}

item item::null() noexcept {
  static const json::value nothing;
  return borrow(nothing);
}

item item::boolean(bool value) noexcept {
  static const json::value yes = true;
  static const json::value no = false;
  return borrow(value ? yes : no);
}

item item::number(double value) {
  return copy_number(canonical_number(value));
}

json::value item::release() && {
  const json::storage_ptr heap;
  if (owner_ != nullptr && owner_->uses == 1 && !is_part())
    return json::value(std::move(owner_->value), heap);
  return json::value(*value_, heap);
}

}  // namespace millrace::query
