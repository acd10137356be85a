#include "millrace/convert.hpp"

#include <fmt/format.h>

#include "engine/json/pointer.hpp"
#include "engine/json/writer.hpp"

namespace millrace::detail {
namespace {

std::string pointer_to(const place* at) {
  if (at == nullptr) return "";
  return child_pointer(pointer_to(at->parent),
                       at->name ? std::string{*at->name} : std::to_string(at->index));
}

}  // namespace

void refuse_conversion(const json::value* value, const place* at, std::string_view why) {
  const auto subject =
      at != nullptr && at->name ? fmt::format("the member \"{}\"", *at->name) : "a value";
  const auto* remedy = value != nullptr && value->is_null() ? "; use a std::optional" : "";
  throw error{errc::bad_conversion,
              value == nullptr ? fmt::format("{} is missing; {}", subject, why)
                               : fmt::format("{} is {}, which does not fit its C++ type: {}{}",
                                             subject, excerpt(*value), why, remedy),
              {.doc_path = pointer_to(at)}};
}

}  // namespace millrace::detail
