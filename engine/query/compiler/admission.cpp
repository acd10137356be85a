// A name is checked before it is looked up, so that no error tells of what a profile hides.
#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "engine/json/writer.hpp"
#include "engine/query/compile.hpp"
#include "engine/text.hpp"

namespace millrace::query {

void refuse_unlisted(std::string_view what, std::string_view list, error_details details) {
  throw error{errc::profile_refused, fmt::format("{} is not among the profile's {}", what, list),
              std::move(details)};
}

void compile_options::require_admitted(name_kind kind, const std::string& name,
                                       const std::string& at, std::string_view shown) const {
  static constexpr std::array lists{"collections", "functions", "collations"};
  if (admits && !admits(kind, name))
    refuse_unlisted(shown.empty() ? excerpt(json::value(name)) : std::string{shown},
                    lists.at(static_cast<std::size_t>(kind)), {.doc_path = at});
}

void compile_options::require_collection(const std::string& name, const std::string& at) const {
  require_admitted(name_kind::collection, name, at);
  if (std::ranges::count(collections, name) > 0) return;
  throw error{errc::unknown_collection,
              fmt::format("there is no collection {}{}", excerpt(json::value(name)),
                          did_you_mean(name, collections)),
              {.doc_path = at, .collection = name}};
}

}  // namespace millrace::query
