#include "engine/sqlite/image.hpp"

#include <cmath>
#include <memory>

#include <sqlite3.h>

#include "engine/json/number.hpp"
#include "engine/sqlite/functions.hpp"
#include "engine/sqlite/jsonb.hpp"
#include "engine/sqlite/statement.hpp"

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

// Only another client can have stored an infinity.
double finite(double number) {
  if (std::isfinite(number)) return number;
  throw error{errc::database, "a column holds a number that JSON cannot"};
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

void give(sqlite3_context* call, std::string_view image) {
  sqlite3_result_blob64(call, image.data(), image.size(), SQLITE_TRANSIENT);
}

void object(sqlite3_context* call, int count, sqlite3_value** arguments) noexcept {
  constexpr std::size_t max_kept_bytes = std::size_t{1} << 16;
  guarded(call, [&] {
    auto& buffer = *static_cast<std::string*>(sqlite3_user_data(call));
    image_builder image{buffer};
    for (int i = 1; i + 1 < count; i += 2) image.add(bytes_of(arguments[i]), arguments[i + 1]);
    if (count > 0 && sqlite3_value_type(arguments[0]) != SQLITE_NULL)
      image.add_members(bytes_of(arguments[0]));
    give(call, image.finish());
    if (buffer.size() > max_kept_bytes) std::string{}.swap(buffer);
  });
}

// The aggregate's state, which SQLite zeroes. It calls `array_end` even if the statement fails.
std::string** items_of(sqlite3_context* call, int bytes) {
  return static_cast<std::string**>(sqlite3_aggregate_context(call, bytes));
}

void array_step(sqlite3_context* call, int, sqlite3_value** arguments) noexcept {
  guarded(call, [&] {
    auto** items = items_of(call, sizeof(void*));
    if (items == nullptr) throw std::bad_alloc{};
    if (*items == nullptr) *items = std::make_unique<std::string>(long_header, '\0').release();
    **items += bytes_of(arguments[0]);
    const auto limit = sqlite3_limit(sqlite3_context_db_handle(call), SQLITE_LIMIT_LENGTH, -1);
    if (std::cmp_greater((*items)->size(), limit)) sqlite3_result_error_toobig(call);
  });
}

void array_end(sqlite3_context* call) noexcept {
  auto** state = items_of(call, 0);
  const std::unique_ptr<std::string> items{state != nullptr ? *state : nullptr};
  const char empty = first_byte(0, type::array);
  if (!items) return give(call, {&empty, 1});
  close(*items, 0, type::array);
  give(call, *items);
}

}  // namespace

image_builder::image_builder(std::string& buffer) : bytes_{buffer} {
  bytes_.assign(long_header, '\0');
}

void image_builder::add(std::string_view name, sqlite3_value* value, bool boolean) {
  const int kind = sqlite3_value_type(value);
  if (kind == SQLITE_NULL) return;
  append(bytes_, type::raw_text, name);
  if (boolean)
    append(bytes_, sqlite3_value_int64(value) != 0 ? type::yes : type::no, {});
  else if (kind == SQLITE_INTEGER)
    append(bytes_, json::value(sqlite3_value_int64(value)));
  else if (kind == SQLITE_FLOAT)
    append(bytes_, canonical_number(finite(sqlite3_value_double(value))));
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
  int status = sqlite3_create_function_v2(db, "millrace_object", -1, flags,
                                          std::make_unique<std::string>().release(), object,
                                          nullptr, nullptr, forget);
  if (status == SQLITE_OK)
    status = sqlite3_create_function(db, "millrace_array", 1, flags, nullptr, nullptr, array_step,
                                     array_end);
  if (status != SQLITE_OK) throw failure{db, status};
}

}  // namespace millrace::sqlite
