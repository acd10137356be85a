#include "cdc/replication/parcel.hpp"

#include <fmt/format.h>

#include "engine/text.hpp"
#include "millrace/error.hpp"

namespace millrace::replica {
namespace {

constexpr std::int64_t parcel_format = 1;

parcel read_header(const json::object& header) {
  parcel read{.source = std::string{header.at("source").as_string()},
              .after = point_from(header.at("after")),
              .through = point_from(header.at("through")).value(),
              .part = header.at("part").to_number<std::uint64_t>(),
              .is_last = header.at("last").as_bool()};
  if (!is_plain_name(read.source)) throw std::invalid_argument{"source"};
  return read;
}

}  // namespace

json::value to_value(const std::optional<place>& at) {
  if (!at) return nullptr;
  return json::object{{"identity", at->identity},
                      {"version", at->version},
                      {"names", at->names},
                      {"position", at->position},
                      {"mark", at->change_hash}};
}

std::optional<place> point_from(const json::value& value) {
  if (value.is_null()) return std::nullopt;
  const auto number = [&](const char* name) { return value.at(name).to_number<std::uint64_t>(); };
  return place{std::string{value.at("identity").as_string()}, value.at("version").as_int64(),
               number("names"), number("position"), number("mark")};
}

parcel read_parcel(std::string_view text) {
  const auto end = text.substr(0, min_parcel_bytes).find('\n');
  std::int64_t format = 0;
  try {
    const auto header = parse_json(text.substr(0, end == text.npos ? 0 : end));
    format = header.at("format").as_int64();
    if (format == parcel_format) {
      auto read = read_header(header.as_object());
      read.piece = text.substr(end + 1);
      return read;
    }
  } catch (const std::exception&) {
    format = 0;
  }
  if (format < parcel_format)
    throw error{errc::bad_input, "the message does not start with a parcel's header"};
  throw error{errc::newer_format,
              fmt::format("the parcel has format {}, and this release reads format {}; upgrade "
                          "Millrace",
                          format, parcel_format)};
}

std::string write_parcel(shipment& from, std::uint64_t part, std::size_t max_bytes, bool& is_last) {
  json::object header{{"format", parcel_format}, {"source", from.source}};
  header["after"] = to_value(from.after);
  header["through"] = to_value(from.through);
  header["part"] = part;
  header["last"] = false;
  std::string piece;
  is_last = !from.lines.read(piece, max_bytes - to_json(header).size() - 1);
  header["last"] = is_last;
  return to_json(header) + '\n' + piece;
}

}  // namespace millrace::replica
