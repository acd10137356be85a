#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/storage/sqlite/connection.hpp"
#include "millrace/error.hpp"
#include "millrace/operation.hpp"

namespace millrace {

namespace kind {
inline constexpr std::string_view collection = "collection";
inline constexpr std::string_view capture = "capture";
inline constexpr std::string_view view = "view";
inline constexpr std::string_view retention = "retention";
inline constexpr std::string_view job = "job";
inline constexpr std::string_view migration = "migration";
}  // namespace kind

/// Something that every process with the file open must agree on.
struct definition {
  std::string name;
  json::value body;
  json::value settings;         ///< What can change without a new generation.
  std::int64_t generation = 0;  ///< Rises whenever the body changes.
};

/// What `catalog::define` throws for a definition that the file has replaced. It is MR2010.
struct replaced_definition : error {
  replaced_definition(std::string_view of_kind, definition refused);

  std::string kind;
  definition wanted;
};

/// Millrace's own tables, and the definitions in them. Callers hold a transaction or a snapshot.
class catalog {
public:
  explicit catalog(sqlite::connection& db) : db_{db} {}

  /// Whether a writable store has ever opened the file. Throws MR0002 if its format is newer.
  bool installed();
  void install();
  /// Brings an installed file to the current format. Returns whether it had an earlier one.
  bool upgrade();

  std::optional<definition> find(std::string_view kind, std::string_view name);
  /// In order of name. A dropped definition, which has a null body, is left out.
  std::vector<definition> all(std::string_view kind);
  std::optional<std::int64_t> generation(std::string_view kind, std::string_view name);

  /// Records `wanted`, writing only if it differs. Returns whether it began a new generation.
  /// The catalog remembers the definition that `wanted` replaces, and throws `replaced_definition`
  /// if it is given that one again. So restarting an old release cannot undo a change.
  bool define(std::string_view kind, const definition& wanted);
  /// Whether `wanted` is a definition that a later one has replaced.
  bool is_replaced(std::string_view kind, const definition& wanted);
  /// Forgets that `wanted` was replaced, so that `define` takes it again.
  void reinstate(std::string_view kind, const definition& wanted);

  /// Removes a definition and the memory of those that it replaced. Returns whether there was one.
  bool remove(std::string_view kind, std::string_view name);

  /// Rises whenever a collection or a view is defined anew, or anything is removed.
  std::int64_t version();

  /// How often a migration has changed the file.
  std::int64_t migrations();
  void count_migration();
  /// Throws MR2010 unless `migrations` is still `count`.
  void require_migrations(std::int64_t count);

  /// A named scalar in `_millrace_meta`, or null if there is none. Setting null removes it.
  json::value fact(std::string_view name);
  void set_fact(std::string_view name, const json::value& value);

  /// The lowest checkpoint of any consumer: the log is not trimmed past it.
  std::optional<log_position> consumed();

private:
  void raise_version();
  std::vector<std::int64_t> replaced_rows(std::string_view kind, const definition& wanted);
  void forget_replaced(std::string_view kind, std::string_view name);

  sqlite::connection& db_;
};

}  // namespace millrace
