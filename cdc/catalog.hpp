#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/sqlite/connection.hpp"
#include "millrace/operation.hpp"

namespace millrace {

namespace kind {
inline constexpr std::string_view collection = "collection";
inline constexpr std::string_view capture = "capture";
inline constexpr std::string_view view = "view";
}  // namespace kind

/// Something that every process with the file open must agree on.
struct definition {
  std::string name;
  json::value body;
  json::value settings;         ///< What can change without a new generation.
  std::int64_t generation = 0;  ///< Rises whenever the body changes.
};

/// Millrace's own tables, and the definitions in them. Callers hold a transaction or a snapshot.
class catalog {
public:
  explicit catalog(sqlite::connection& db) : db_{db} {}

  /// Whether a writable store has ever opened the file. Throws MR0002 if its format is newer.
  bool installed();
  void install();

  std::optional<definition> find(std::string_view kind, std::string_view name);
  /// In order of name.
  std::vector<definition> all(std::string_view kind);
  std::optional<std::int64_t> generation(std::string_view kind, std::string_view name);

  /// Records `wanted`, writing only if it differs. Returns whether it began a new generation.
  bool define(std::string_view kind, const definition& wanted);

  /// Rises whenever a collection or a view is defined anew.
  std::int64_t version();

  /// The lowest checkpoint of any consumer: the log is not trimmed past it.
  std::optional<log_position> consumed();

private:
  sqlite::connection& db_;
};

}  // namespace millrace
