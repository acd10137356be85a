#pragma once

#include <optional>
#include <string>
#include <vector>

#include <boost/describe/class.hpp>
#include <boost/describe/members.hpp>
#include <boost/json/value_from.hpp>
#include <boost/json/value_to.hpp>
#include <boost/mp11/algorithm.hpp>

#include "millrace/cursor.hpp"
#include "millrace/error.hpp"

namespace millrace {
namespace detail {

/// Where a value lies in the one being converted: an element if `name` is unset.
struct place {
  const place* parent;
  std::optional<std::string_view> name;
  std::size_t index = 0;
};

/// Throws MR2014. `value` is null if it is missing, and `at` for the outermost.
[[noreturn]] void refuse_conversion(const json::value* value, const place* at,
                                    std::string_view why);

template <class T, template <class...> class Template>
inline constexpr bool is_a = false;
template <class... Arguments, template <class...> class Template>
inline constexpr bool is_a<Template<Arguments...>, Template> = true;

template <class T>
concept has_own_conversion =
    requires(const json::value& value) { tag_invoke(json::value_to_tag<T>{}, value); };

// Boost.JSON converts the leaves. It would refuse a struct for any extra member, and name none.
template <class T>
T convert(const json::value* value, const place* at) {
  if constexpr (is_a<T, std::optional>) {
    if (value == nullptr || value->is_null()) return std::nullopt;
    return convert<typename T::value_type>(value, at);
  } else if (value == nullptr) {
    refuse_conversion(value, at, "make the member a std::optional");
  } else if constexpr (is_a<T, std::vector>) {
    if (!value->is_array()) refuse_conversion(value, at, "a vector needs an array");
    T elements;
    for (const auto& element : value->get_array()) {
      const place inner{at, std::nullopt, elements.size()};
      elements.push_back(convert<typename T::value_type>(&element, &inner));
    }
    return elements;
  } else if constexpr (boost::describe::has_describe_members<T>::value && !has_own_conversion<T>) {
    if (!value->is_object()) refuse_conversion(value, at, "a struct needs an object");
    using namespace boost::describe;
    T made{};
    boost::mp11::mp_for_each<describe_members<T, mod_public | mod_inherited>>([&](auto member) {
      const place inner{at, member.name};
      auto& field = made.*member.pointer;
      field = convert<std::remove_cvref_t<decltype(field)>>(
          value->get_object().if_contains(member.name), &inner);
    });
    return made;
  } else {
    try {
      return json::value_to<T>(*value);
    } catch (const boost::system::system_error& failure) {
      refuse_conversion(value, at, failure.code().message());
    } catch (const std::exception& failure) {
      refuse_conversion(value, at, failure.what());
    }
  }
}

}  // namespace detail

/// Converts to a type that Boost.JSON knows, or to a struct with `BOOST_DESCRIBE_STRUCT`. A struct
/// ignores members that it lacks, and a `std::optional` takes a missing member or a null.
/// Throws MR2014, whose `doc_path` points to the member that does not fit.
template <class T>
T from_json(const json::value& value) {
  return detail::convert<T>(&value, nullptr);
}

/// `from_json` of each remaining item. A `doc_path` starts with the item's position.
template <class T>
std::vector<T> to_vector(cursor items) {
  std::vector<T> all;
  for (const auto& item : items) {
    const detail::place at{nullptr, std::nullopt, all.size()};
    all.push_back(detail::convert<T>(&item, &at));
  }
  return all;
}

}  // namespace millrace
