#include "engine/storage/sqlite/image.hpp"

#include <cmath>
#include <memory>

#include <sqlite3.h>

#include "engine/json/number.hpp"
#include "engine/storage/sqlite/functions.hpp"
#include "engine/storage/sqlite/jsonb.hpp"
#include "engine/storage/sqlite/statement.hpp"

namespace millrace::sqlite {
namespace {

using jsonb::type;

// A container's size is known last, so its header takes the form with four bytes of size.
constexpr std::size_t long_header = 5;

char first_byte(std::size_t size_code, type kind) {
  return static_cast<char>(size_code << 4U | static_cast<std::size_t>(kind));
}

// Fills in the header at `start`, for the payload that runs to the end of `bytes`.
void close(std::string& bytes, std::size_t start, type kind) {
  const auto size = bytes.size() - start - long_header;
  bytes[start] = first_byte(14, kind);
  for (std::size_t i = 1; i < long_header; ++i)
    bytes[start + i] = static_cast<char>(size >> (8 * (long_header - 1 - i)));
}

void append(std::string& bytes, type kind, std::string_view payload) {
  if (payload.size() < 12) {
    (bytes += first_byte(payload.size(), kind)) += payload;
    return;
  }
  const auto start = bytes.size();
  bytes.append(long_header, '\0') += payload;
  close(bytes, start, kind);
}

void append(std::string& bytes, const json::value& number) {
  std::string digits;
  append_number(digits, number);
  append(bytes, number.is_double() ? type::real : type::integer, digits);
}

template <class Body>
void guarded(sqlite3_context* call, const Body& body) noexcept {
  try {
    body();
  } catch (const error& failure) {
    sqlite3_result_error(call, failure.reason().c_str(), -1);
  } catch (const std::exception&) {
    sqlite3_result_error_nomem(call);
  }
}

void object(sqlite3_context* call, int count, sqlite3_value** arguments) noexcept {
  constexpr std::size_t max_kept_bytes = std::size_t{1} << 16;
  guarded(call, [&] {
    auto& buffer = *static_cast<std::string*>(sqlite3_user_data(call));
    image_builder image{buffer};
    for (int i = 1; i + 1 < count; i += 2) image.add(bytes_of(arguments[i]), arguments[i + 1]);
    if (count > 0 && sqlite3_value_type(arguments[0]) != SQLITE_NULL)
      image.add_members(bytes_of(arguments[0]));
    give_blob(call, image.finish());
    if (buffer.size() > max_kept_bytes) std::string{}.swap(buffer);
  });
}

}  // namespace

json::value real_in(sqlite3_value* value) {
  const double number = sqlite3_value_double(value);
  if (std::isfinite(number)) return canonical_number(number);
  throw error{errc::database, "a column holds a number that JSON cannot"};
}

image_builder::image_builder(std::string& buffer) : bytes_{buffer} {
  bytes_.assign(long_header, '\0');
}

void image_builder::add(std::string_view name, sqlite3_value* value, bool boolean) {
  const int kind = sqlite3_value_type(value);
  if (kind == SQLITE_NULL) return;
  append(bytes_, type::raw_text, name);
  if (boolean && kind == SQLITE_INTEGER && is_bit(sqlite3_value_int64(value)))
    append(bytes_, sqlite3_value_int64(value) != 0 ? type::yes : type::no, {});
  else if (kind == SQLITE_INTEGER)
    append(bytes_, json::value(sqlite3_value_int64(value)));
  else if (kind == SQLITE_FLOAT)
    append(bytes_, real_in(value));
  else if (kind == SQLITE_TEXT)
    append(bytes_, type::raw_text, bytes_of(value));
  else
    bytes_ += bytes_of(value);
}

void image_builder::add_members(std::string_view object) {
  bytes_ += jsonb::members_of(object);
}

std::string_view image_builder::finish() {
  close(bytes_, 0, type::object);
  return bytes_;
}

void register_image_functions(sqlite3* db) {
  constexpr int flags = SQLITE_UTF8 | SQLITE_DETERMINISTIC | SQLITE_DIRECTONLY;
  const auto forget = [](void* buffer) {
    const std::unique_ptr<std::string> owned{static_cast<std::string*>(buffer)};
  };
  const int status = sqlite3_create_function_v2(db, "millrace_object", -1, flags,
                                                std::make_unique<std::string>().release(), object,
                                                nullptr, nullptr, forget);
  if (status != SQLITE_OK) throw failure{db, status};
}

}  // namespace millrace::sqlite
