#pragma once

#include <string>
#include <string_view>

#include "millrace/json.hpp"

struct sqlite3;
struct sqlite3_value;

// An image is a whole document in one run of bytes, which `jsonb::decode` reads. A collection's is
// its JSONB. An entity's is put together here from its columns and its JSONB, in the same framing.
// Those bytes are Millrace's own: they are never stored in a table or given to SQLite's JSON
// functions. (`jsonb_object` would round doubles, and cannot run in a preupdate hook.)
namespace millrace::sqlite {

/// A REAL column's number. Throws JD2005 for an infinity, which only another client can store.
json::value real_in(sqlite3_value* value);

/// Whether a column that stores booleans means one by this.
inline bool is_bit(std::int64_t stored) {
  return stored == 0 || stored == 1;
}

/// Builds an object's image in a buffer that the caller reuses.
class image_builder {
public:
  explicit image_builder(std::string& buffer);

  /// Adds a member, unless `value` is NULL. A blob is an image.
  void add(std::string_view name, sqlite3_value* value, bool boolean = false);

  /// Adds every member of a JSONB object.
  void add_members(std::string_view object);

  std::string_view finish();

private:
  std::string& bytes_;
};

/// Adds `millrace_object(jsonb, name, value, ...)`, which makes an image as `image_builder` does.
/// `jsonb` may be NULL.
void register_image_functions(sqlite3* db);

/// Images as SQL literals.
inline constexpr std::string_view true_image = "x'01'";
inline constexpr std::string_view false_image = "x'02'";

}  // namespace millrace::sqlite
