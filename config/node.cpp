#include "config/node.hpp"

#include <fmt/format.h>

#include "engine/json/pointer.hpp"
#include "engine/json/writer.hpp"
#include "engine/text.hpp"
#include "millrace/error.hpp"

namespace millrace {

std::string config_node::text(std::string_view expected) const {
  const auto* text = value_->if_string();
  if (text == nullptr || text->empty() || text->find('\0') != json::string::npos) refuse(expected);
  return std::string{*text};
}

std::int64_t config_node::whole_number(std::int64_t most) const {
  const auto* number = value_->if_int64();
  if (number == nullptr || *number < 0 || *number > most)
    refuse(fmt::format("a whole number from 0 to {}", most));
  return *number;
}

std::int64_t config_node::count(std::int64_t most) const {
  if (whole_number(most) == 0) refuse("at least 1");
  return whole_number();
}

bool config_node::boolean() const {
  if (!value().is_bool()) refuse("true or false");
  return value().get_bool();
}

std::string_view config_node::word(std::initializer_list<std::string_view> words) const {
  for (const auto one : words)
    if (value().is_string() && value().get_string() == one) return one;
  const auto* last = words.end() - 1;
  refuse(fmt::format(R"("{}" or "{}")", fmt::join(words.begin(), last, R"(", ")"), *last));
}

std::vector<std::string> config_node::names() const {
  constexpr std::string_view expected = "a name, or a list of at least one";
  if (value().is_string()) return {text(expected)};
  if (value() == json::array{}) refuse(expected);
  return texts(expected, "a name");
}

std::vector<std::string> config_node::texts(std::string_view list, std::string_view item) const {
  std::vector<std::string> all;
  for (const auto& one : items(list)) all.push_back(one.text(item));
  return all;
}

std::vector<config_node> config_node::items(std::string_view expected) const {
  if (!value_->is_array()) refuse(expected);
  std::vector<config_node> items;
  for (const auto& item : value_->get_array())
    items.push_back(child(item, std::to_string(items.size())));
  return items;
}

std::vector<config_node> config_node::members() const {
  if (!value_->is_object()) refuse("an object");
  std::vector<config_node> members;
  for (const auto& member : value_->get_object())
    members.push_back(child(member.value(), member.key()));
  return members;
}

void config_node::require(std::string_view member) const {
  if (!value_->as_object().contains(member))
    throw error{errc::bad_option,
                fmt::format("the member \"{}\" is required", member),
                {.doc_path = pointer_}};
}

void config_node::refuse(std::string_view expected) const {
  throw error{errc::bad_option,
              fmt::format("expected {}, but found {}", expected, excerpt(*value_)),
              {.doc_path = pointer_}};
}

config_node config_node::child(const json::value& value, std::string name) const {
  config_node node{value};
  node.pointer_ = child_pointer(pointer_, name);
  node.name_ = std::move(name);
  return node;
}

void config_node::refuse_name(const std::vector<std::string>& known) const {
  throw error{errc::bad_option,
              "unknown member " + excerpt(json::string_view{name_}) + did_you_mean(name_, known),
              {.doc_path = pointer_}};
}

}  // namespace millrace
