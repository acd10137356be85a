#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "millrace/json.hpp"

namespace millrace {

/// A place in the change log. The first change is 1, and no position is ever used twice.
using log_position = std::uint64_t;

/// The writes, as data. Each is described by the `collection` method of the same name.
namespace op {

struct insert {
  std::string in;
  json::value doc;
  bool ignore_existing = false;
};

struct put {
  std::string in;
  json::value doc;
  std::optional<json::value> key;
};

struct patch {
  std::string in;
  json::value key;
  json::value steps;
};

struct increment {
  std::string in;
  json::value key;
  std::string path;
  json::value by = 1;
};

struct remove {
  std::string in;
  json::value key;
};

}  // namespace op

using operation = std::variant<op::insert, op::put, op::patch, op::increment, op::remove>;

/// Reads one transaction in its JSON form: `{"op", "in", ...}`, or an array of those.
/// Throws MR2003, naming the member at fault.
std::vector<operation> parse_transaction(json::value transaction);

/// The answer to a transaction, given once it is durable.
struct receipt {
  /// The position of its last change, or the log's head if it logged none.
  log_position position = 0;
  /// For each operation: the key for insert and put, the document for patch and increment, and
  /// whether there was one for remove.
  json::array results;
};

}  // namespace millrace
