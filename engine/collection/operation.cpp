#include "millrace/operation.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "engine/json/pointer.hpp"
#include "engine/json/writer.hpp"
#include "engine/text.hpp"
#include "millrace/error.hpp"

namespace millrace {
namespace {

// Takes the members of one operation, and remembers which were asked for.
class operation_reader {
public:
  operation_reader(json::value& source, std::string at)
      : members_{source.if_object()}, at_{std::move(at)} {
    if (members_ == nullptr)
      throw error{errc::bad_operation,
                  R"(an operation is an object such as {"op": "put", "in": ..., "doc": ...})",
                  {.doc_path = at_}};
  }

  operation read() {
    auto result = read(text("op"));
    for (const auto& member : *members_)
      if (std::ranges::find(known_, std::string_view{member.key()}) == known_.end())
        refuse(member.key(),
               "is not a member of this operation" + did_you_mean(member.key(), known_));
    return result;
  }

private:
  operation read(const std::string& verb) {
    if (verb == "insert") return op::insert{text("in"), required("doc"), ignores_existing()};
    if (verb == "put") return op::put{text("in"), required("doc"), optional("key")};
    if (verb == "patch") return op::patch{text("in"), required("key"), required("patch")};
    if (verb == "delete") return op::remove{text("in"), required("key")};
    if (verb == "increment")
      return op::increment{text("in"), required("key"), text("path"), optional("by").value_or(1)};
    refuse("op", "must be insert, put, patch, increment or delete, not " + excerpt(verb.c_str()));
  }

  bool ignores_existing() {
    const auto choice = optional("ifExists");
    if (choice && *choice != "ignore") refuse("ifExists", "can only be \"ignore\"");
    return choice.has_value();
  }

  std::optional<json::value> optional(std::string_view name) {
    known_.emplace_back(name);
    auto* found = members_->if_contains(name);
    if (found == nullptr) return std::nullopt;
    return std::move(*found);
  }

  json::value required(std::string_view name) {
    auto value = optional(name);
    if (!value) refuse(name, "is missing from the operation");
    return *std::move(value);
  }

  std::string text(std::string_view name) {
    const auto value = required(name);
    if (!value.is_string()) refuse(name, "must be a string");
    return std::string{value.get_string()};
  }

  [[noreturn]] void refuse(std::string_view name, std::string_view why) const {
    throw error{errc::bad_operation,
                fmt::format("{} {}", excerpt(json::value(name)), why),
                {.doc_path = child_pointer(at_, name)}};
  }

  json::object* members_;
  std::string at_;
  std::vector<std::string> known_;
};

}  // namespace

std::vector<operation> parse_transaction(json::value transaction) {
  std::vector<operation> operations;
  if (auto* items = transaction.if_array()) {
    for (auto& item : *items)
      operations.push_back(operation_reader{item, fmt::format("/{}", operations.size())}.read());
  } else {
    operations.push_back(operation_reader{transaction, ""}.read());
  }
  return operations;
}

}  // namespace millrace
