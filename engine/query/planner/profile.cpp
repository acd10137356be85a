#include <fmt/format.h>

#include "engine/json/number.hpp"
#include "engine/json/pointer.hpp"
#include "engine/json/writer.hpp"
#include "engine/text.hpp"
#include "millrace/error.hpp"
#include "millrace/query.hpp"

namespace millrace {
namespace {

struct member {
  const json::value& value;
  std::string at;

  [[noreturn]] void refuse(std::string_view wanted) const {
    throw error{errc::bad_option,
                fmt::format("a profile needs {} here, not {}", wanted, excerpt(value)),
                {.doc_path = at}};
  }

  const json::object& object() const {
    if (!value.is_object()) refuse("an object");
    return value.get_object();
  }

  std::size_t count() const {
    const auto whole = to_int64(value);
    if (!whole || *whole < 1) refuse("a whole number above 0");
    return static_cast<std::size_t>(*whole);
  }

  bool flag() const {
    if (!value.is_bool()) refuse("true or false");
    return value.get_bool();
  }

  std::vector<std::string> names() const {
    if (!value.is_array()) refuse("an array of names");
    std::vector<std::string> all;
    for (const auto& name : value.get_array()) {
      if (!name.is_string()) refuse("an array of names");
      all.emplace_back(name.get_string());
    }
    return all;
  }
};

using readers = std::map<std::string, std::function<void(const member&)>>;

void read_members(const member& parent, const readers& known) {
  for (const auto& [name, value] : parent.object()) {
    const member child{value, child_pointer(parent.at, name)};
    if (const auto found = known.find(name); found != known.end()) {
      found->second(child);
      continue;
    }
    std::vector<std::string> names;
    for (const auto& entry : known) names.push_back(entry.first);
    throw error{errc::bad_option,
                "a profile has no member " + excerpt(json::value(name)) + did_you_mean(name, names),
                {.doc_path = child.at}};
  }
}

}  // namespace

profile parse_profile(const json::value& written) {
  profile read;
  if (written == "safe") return read;
  const member whole{written, ""};
  if (!written.is_object()) whole.refuse(R"("safe" or an object)");
  const auto count = [](std::size_t& into) { return [&](const member& m) { into = m.count(); }; };
  const auto names = [](auto& into) { return [&](const member& m) { into = m.names(); }; };
  const readers limits{{"sequenceItems", count(read.sequence_items)},
                       {"resultItems", count(read.result_items)},
                       {"steps", count(read.steps)},
                       {"depth", count(read.depth)},
                       {"memoryBytes", count(read.memory_bytes)}};
  const auto predicates = [&](const member& m) {
    for (const auto& [name, test] : m.object()) read.predicates.emplace(name, test);
  };
  read_members(
      whole,
      {{"limits", [&](const member& m) { read_members(m, limits); }},
       {"maxRows", count(read.max_rows)},
       {"timeoutMs", [&](const member& m) { read.timeout = std::chrono::milliseconds(m.count()); }},
       {"externals", names(read.externals)},
       {"functions", names(read.functions)},
       {"collations", names(read.collations)},
       {"collections", names(read.collections)},
       {"predicates", predicates},
       {"refuseFullScan", [&](const member& m) { read.refuse_full_scan = m.flag(); }}});
  return read;
}

}  // namespace millrace
