#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "millrace/json.hpp"

namespace millrace {

class config_node;

/// One member that an object in the config may have, and how to read it into a `Target`.
template <class Target>
struct config_member {
  std::string_view name;
  void (*read)(Target&, const config_node&);
};

template <class Members>
std::vector<std::string> member_names(const Members& members) {
  std::vector<std::string> names;
  names.reserve(members.size());
  for (const auto& member : members) names.emplace_back(member.name);
  return names;
}

/// A value in the config, with its JSON Pointer. Each reader throws MR0001 at that pointer if the
/// value does not fit, saying what was `expected`.
class config_node {
public:
  explicit config_node(const json::value& root) : value_{&root} {}

  const json::value& value() const { return *value_; }
  const std::string& name() const { return name_; }

  /// A string that is not empty.
  std::string text(std::string_view expected) const;
  std::int64_t whole_number(std::int64_t most = std::numeric_limits<std::int64_t>::max()) const;
  std::int64_t count(std::int64_t most = std::numeric_limits<int>::max()) const;  ///< From 1.
  bool boolean() const;
  /// Which of two or more `words` it is.
  std::string_view word(std::initializer_list<std::string_view> words) const;
  /// One name, or a list of at least one. An empty list is refused, since it would mean all.
  std::vector<std::string> names() const;
  std::vector<std::string> texts(std::string_view list, std::string_view item) const;
  std::vector<config_node> items(std::string_view expected) const;
  std::vector<config_node> members() const;

  /// Reads each member of this object into `target`, and refuses one that is not `known`.
  template <class Target, std::size_t Count>
  void read(const std::array<config_member<Target>, Count>& known, Target& target) const {
    for (const auto& member : members()) {
      const auto found = std::ranges::find(known, member.name(), &config_member<Target>::name);
      if (found == known.end()) member.refuse_name(member_names(known));
      found->read(target, member);
    }
  }

  void require(std::string_view member) const;
  [[noreturn]] void refuse(std::string_view expected) const;

private:
  config_node child(const json::value& value, std::string name) const;
  [[noreturn]] void refuse_name(const std::vector<std::string>& known) const;

  const json::value* value_;
  std::string name_;
  std::string pointer_;
};

}  // namespace millrace
