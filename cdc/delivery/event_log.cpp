#include <charconv>
#include <fstream>
#include <system_error>

#include <fmt/format.h>

#include "cdc/delivery/record.hpp"
#include "engine/text.hpp"
#include "millrace/emulator.hpp"

namespace millrace {
namespace {

// Room for a change's two images, its key and the members around them.
constexpr std::size_t max_line_bytes = 4 * max_document_bytes;

[[noreturn]] void refuse_file(std::string_view action, const std::filesystem::path& file) {
  throw error{errc::bad_input, fmt::format("cannot {} {}: {}", action, file.string(),
                                           std::generic_category().message(errno))};
}

// Unlike `std::getline`, it is bounded, and a line may end in LF, CRLF or CR.
bool read_line(std::istream& in, std::string& line) {
  line.clear();
  for (char c = 0; in.get(c); line += c) {
    if (c == '\r' && in.peek() == '\n') in.ignore();
    if (c == '\r' || c == '\n') return true;
    if (line.size() == max_line_bytes)
      throw error{errc::limit_exceeded,
                  fmt::format("a line may take at most {} MiB", max_line_bytes >> 20)};
  }
  return !line.empty();
}

// Returns how many events follow. The seed is text, since JSON's integers stop short of 2^64.
std::size_t read_header(const json::value& header, event_log& log) try {
  if (header.at("eventLog") != 1) throw std::invalid_argument{"another version"};
  const auto& seed = header.at("seed").as_string();
  const auto [end, failure] = std::from_chars(seed.begin(), seed.end(), log.seed);
  if (failure != std::errc{} || end != seed.end()) throw std::invalid_argument{"no seed"};
  return header.at("events").to_number<std::size_t>();
} catch (const std::exception&) {
  throw error{errc::bad_input, "this is not the start of a recorded log"};
}

}  // namespace

void event_log::save(const std::filesystem::path& file) const {
  std::ofstream out{file};
  out << to_json({{"eventLog", 1}, {"seed", std::to_string(seed)}, {"events", events.size()}})
      << '\n';
  for (const auto& event : events) out << to_json(to_stored(event)) << '\n';
  if (!out.flush()) refuse_file("write", file);
}

event_log event_log::load(const std::filesystem::path& file) {
  std::ifstream in{file};
  if (!in) refuse_file("read", file);
  event_log log;
  std::optional<std::size_t> promised;
  std::size_t number = 1;
  try {
    for (std::string line; read_line(in, line); ++number) {
      if (number == 1) drop_byte_order_mark(line);
      if (line.find_first_not_of(" \t") == std::string::npos) continue;
      if (promised)
        log.events.push_back(from_stored(parse_json(line)));
      else
        promised = read_header(parse_json(line), log);
    }
  } catch (const error& failure) {
    throw error{failure.code() == errc::limit_exceeded ? failure.code() : errc::bad_input,
                fmt::format("{}, line {}: {}", file.string(), number, failure.reason())};
  }
  if (in.bad()) refuse_file("read", file);
  if (!promised) throw error{errc::bad_input, file.string() + " is empty"};
  if (promised != log.events.size())
    throw error{errc::bad_input, fmt::format("{} holds {} events, but its first line says {}",
                                             file.string(), log.events.size(), *promised)};
  return log;
}

}  // namespace millrace
