#pragma once

#include <string>

#include "engine/query/program.hpp"

// `_key`, the column that holds a row's key. Where documents hold their keys, it is a path to those
// members. Where the store allocates them, whatever reads documents for the program attaches each
// key as one more member.
namespace millrace::select {

inline constexpr std::string_view key_column = "_key";

/// That member's name. It starts with a noncharacter, which Unicode keeps for such internal use.
inline constexpr std::string_view attached_key = "\xEF\xB7\x90_key";

inline void note_attached_key(query::program& compiled) {
  compiled.operators.emplace(key_column);
}

inline bool needs_attached_key(const query::program& compiled) {
  return compiled.operators.contains(std::string{key_column});
}

/// A document that is no object has no columns, so the key takes its place.
inline void attach_key(json::value& document, json::value key) {
  if (!document.is_object()) document.emplace_object();
  document.get_object()[attached_key] = std::move(key);
}

}  // namespace millrace::select
