#include "app/server/claims.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "engine/json/pointer.hpp"
#include "engine/json/writer.hpp"
#include "millrace/error.hpp"
#include "millrace/query_syntax.hpp"

namespace millrace::server {
namespace {

bool is_claim(const json::value& part) {
  return part.is_string() && part.get_string().starts_with(claim_prefix);
}

std::string_view path_of(const json::value& claim) {
  return std::string_view{claim.get_string()}.substr(claim_prefix.size());
}

// The character of the neighbouring part that touches the claim at `index`.
char separator_beside(const json::array& parts, std::size_t index, bool after) {
  const bool has_neighbour = after ? index + 1 < parts.size() : index > 0;
  const auto* part = has_neighbour ? &parts[after ? index + 1 : index - 1] : nullptr;
  if (part != nullptr && part->is_string() && !part->get_string().empty() && !is_claim(*part)) {
    const char touching = after ? part->get_string().front() : part->get_string().back();
    // Names often hold these two, and "acme-" also starts the keys of "acme-eu".
    if (is_name_separator(touching) && touching != '-' && touching != '_') return touching;
  }
  throw error{errc::bad_option,
              fmt::format(R"({} could be part of a longer name; put a separator such as "/" right )"
                          "{} it in the $concat",
                          excerpt(parts[index]), after ? "after" : "before")};
}

// Requires a separator beside each claim, and none inside it. Otherwise the tenants "acme" and
// "acme/eu" could see each other's documents.
void require_delimited(const json::array& parts, std::string_view test, const claim_source& claim) {
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (!is_claim(parts[i])) continue;
    std::string separators;
    if (test == "$ends-with" || test == "$contains")
      separators += separator_beside(parts, i, false);
    if (test == "$starts-with" || test == "$contains" ||
        std::any_of(parts.begin() + i + 1, parts.end(), is_claim))
      separators += separator_beside(parts, i, true);
    const auto value = claim(path_of(parts[i]));
    const auto text = value.is_string() ? std::string{value.get_string()} : to_json(value);
    if (!separators.empty() && (text.empty() || text.find_first_of(separators) != text.npos))
      throw error{
          errc::forbidden,
          fmt::format("the token's claim {} may not be empty or hold the separator {}",
                      excerpt(json::value(path_of(parts[i]))), excerpt(json::value(separators)))};
  }
}

// `outer` is the operator of which `part` is an operand.
void fill_in(json::value& part, std::string_view outer, const claim_source& claim) {
  if (auto* items = part.if_array()) {
    for (auto& item : *items) fill_in(item, outer, claim);
  } else if (auto* members = part.if_object()) {
    for (auto& member : *members) {
      if (member.key() == "$concat" && member.value().is_array())
        require_delimited(member.value().get_array(), outer, claim);
      fill_in(member.value(), member.key(), claim);
    }
  } else if (is_claim(part)) {
    part = claim(path_of(part));
    if (auto* constant = part.if_string(); constant != nullptr && constant->starts_with('$'))
      constant->insert(0, "$");
  }
}

}  // namespace

const json::value* find_claim(const json::object& claims, std::string_view path) {
  if (const auto* whole = claims.if_contains(path)) return whole;
  for (auto dot = path.find('.'); dot != path.npos; dot = path.find('.', dot + 1)) {
    const auto* inner = claims.if_contains(path.substr(0, dot));
    if (inner == nullptr || !inner->is_object()) continue;
    if (const auto* found = find_claim(inner->get_object(), path.substr(dot + 1))) return found;
  }
  return nullptr;
}

grant with_claims(const grant& written, const claim_source& claim) {
  auto granted = written;
  const auto fill_in_all = [&](std::map<std::string, json::value>& tests) {
    for (auto& [name, test] : tests) {
      test = predicate_document(test, child_pointer("/predicates", name));
      fill_in(test, "", claim);
    }
  };
  fill_in_all(granted.profile.predicates);
  if (granted.write_predicates) fill_in_all(*granted.write_predicates);
  return granted;
}

}  // namespace millrace::server
