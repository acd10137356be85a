#include <algorithm>

#include "engine/json/number.hpp"
#include "millrace/json.hpp"

namespace millrace {

bool json_equal(const json::value& a, const json::value& b) {
  if (a.is_number() && b.is_number()) return compare_numbers(a, b) == 0;
  if (a.kind() != b.kind()) return false;
  if (a.is_array()) return std::ranges::equal(a.get_array(), b.get_array(), json_equal);
  if (!a.is_object()) return a == b;
  const auto& others = b.get_object();
  return a.get_object().size() == others.size() &&
         std::ranges::all_of(a.get_object(), [&](const json::key_value_pair& member) {
           const auto* other = others.if_contains(member.key());
           return other != nullptr && json_equal(member.value(), *other);
         });
}

}  // namespace millrace
