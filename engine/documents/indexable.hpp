#pragma once

#include "engine/json/writer.hpp"
#include "engine/model/model.hpp"
#include "engine/query/path.hpp"
#include "millrace/error.hpp"

namespace millrace {

/// SQLite compares member names only as far as a NUL, so an index on `a` would file a document
/// under its member "a\0b". Throws MR2002 for a document with such a member on an indexed path.
inline void require_indexable(const collection_model& collection, const json::value& document) {
  for (const auto& column : collection.columns) {
    const auto* at = &document;
    for (auto step = column.path.begin(); at != nullptr && step != column.path.end(); ++step) {
      const auto* name = std::get_if<std::string>(&*step);
      if (name == nullptr) {
        at = query::element_at(*at, std::get<std::int64_t>(*step));
        continue;
      }
      if (!at->is_object()) break;
      for (const auto& member : at->get_object())
        if (const std::string_view other = member.key();
            other.size() > name->size() && other[name->size()] == '\0' && other.starts_with(*name))
          throw error{errc::limit_exceeded,
                      "an index cannot tell the member " + excerpt(json::value(other)) + " from " +
                          excerpt(json::value(*name)) + "; take the NUL out of its name",
                      {.collection = collection.name}};
      at = at->get_object().if_contains(*name);
    }
  }
}

}  // namespace millrace
