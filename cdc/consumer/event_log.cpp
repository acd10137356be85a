#include <cstring>
#include <fstream>

#include <fmt/format.h>

#include "cdc/consumer/record.hpp"
#include "millrace/emulator.hpp"

namespace millrace {
namespace {

[[noreturn]] void refuse_file(std::string_view action, const std::filesystem::path& file) {
  throw error{errc::bad_input,
              fmt::format("cannot {} {}: {}", action, file.string(), std::strerror(errno))};
}

// Returns how many events follow. The seed is text, since JSON's integers stop short of 2^64.
std::size_t read_header(const json::value& header, event_log& log) try {
  if (header.at("eventLog") != 1) throw std::invalid_argument{"another version"};
  log.seed = std::stoull(header.at("seed").as_string().c_str());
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
  std::string line;
  for (std::size_t number = 1; std::getline(in, line); ++number) try {
      if (line.find_first_not_of(" \t\r") == std::string::npos) continue;
      if (promised)
        log.events.push_back(from_stored(parse_json(line)));
      else
        promised = read_header(parse_json(line), log);
    } catch (const error& failure) {
      throw error{errc::bad_input,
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
