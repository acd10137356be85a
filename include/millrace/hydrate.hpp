#pragma once

#include <concepts>
#include <functional>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

#include "millrace/cursor.hpp"
#include "millrace/json.hpp"

// Factories, which turn what is read into the caller's own types.
namespace millrace {

/// A document with its key beside it, for `entity::update`. It has the key even if `select` left
/// that out.
struct updatable {
  json::value document;
  json::value key;
};

namespace detail {

template <class F, class... More>
using raw_for =
    std::conditional_t<std::invocable<F&, json::value, More...>, json::value, updatable>;

/// Takes a relation's member out of a document. Throws JD0032 unless it was included, as an array
/// if `many` and otherwise as a document or null.
json::value take_relation(json::value& document, const std::string& name, bool many);

inline json::value& document_in(json::value& raw) {
  return raw;
}

inline json::value& document_in(updatable& raw) {
  return raw.document;
}

}  // namespace detail

/// What a factory makes.
template <class F>
using hydrated = std::remove_cvref_t<std::invoke_result_t<F&, detail::raw_for<F>>>;

/// Makes a value from a document, which it takes as a `json::value` or as an `updatable`.
template <class F>
concept factory = std::invocable<F&, detail::raw_for<F>> && std::move_constructible<hydrated<F>>;

namespace detail {

template <std::invocable<json::value> F>
std::optional<hydrated<F>> hydrate_present(std::optional<json::value> found, F& make) {
  if (!found) return std::nullopt;
  return std::optional<hydrated<F>>{std::in_place, std::invoke(make, *std::move(found))};
}

}  // namespace detail

/// What `make` gives for each remaining item.
template <std::invocable<json::value> F>
std::vector<hydrated<F>> to_vector(cursor items, F make) {
  std::vector<hydrated<F>> made;
  for (auto& item : items) made.push_back(std::invoke(make, std::move(item)));
  return made;
}

/// The factory that only keeps the key.
inline updatable as_updatable(updatable raw) {
  return raw;
}

/// For `with_relations`: a to-many relation, as a vector of what `make` gives for each document.
template <std::invocable<json::value> F>
auto many(std::string name, F make) {
  return [name = std::move(name), make = std::move(make)](json::value& parent) mutable {
    auto related = detail::take_relation(parent, name, true);
    std::vector<hydrated<F>> made;
    made.reserve(related.get_array().size());
    for (auto& item : related.get_array()) made.push_back(std::invoke(make, std::move(item)));
    return made;
  };
}

/// For `with_relations`: a to-one relation, as an optional. `make` never sees an absent one.
template <std::invocable<json::value> F>
auto one(std::string name, F make) {
  return [name = std::move(name), make = std::move(make)](json::value& parent) mutable {
    auto related = detail::take_relation(parent, name, false);
    std::optional<hydrated<F>> made;
    if (!related.is_null()) made.emplace(std::invoke(make, std::move(related)));
    return made;
  };
}

/// A factory that hydrates each of `relations`, and then calls `make` with the rest of the document
/// and their results. It can be a relation's factory in turn.
template <class F, std::invocable<json::value&>... Relations>
auto with_relations(F make, Relations... relations) {
  using raw = detail::raw_for<F, std::invoke_result_t<Relations&, json::value&>...>;
  return [make = std::move(make), ... relations = std::move(relations)](raw parent) mutable {
    // Braces, so that the relations run in the order written.
    std::tuple<std::invoke_result_t<Relations&, json::value&>...> related{
        relations(detail::document_in(parent))...};
    return std::apply(
        [&](auto&... each) { return std::invoke(make, std::move(parent), std::move(each)...); },
        related);
  };
}

}  // namespace millrace
