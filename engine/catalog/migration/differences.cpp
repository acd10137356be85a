#include "engine/catalog/migration/differences.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "engine/schema/shape.hpp"

namespace millrace::migrating {
namespace {

std::vector<std::string> parts_of(const collection_model& table) {
  std::vector<std::string> parts;
  for (const auto& member : shape{table.schema()}.member_names())
    parts.push_back("member " + member);
  for (const auto& index : table.indexes)
    parts.push_back(
        fmt::format("{}index {}", index.unique ? "unique " : "",
                    index.name.substr(std::min(index.name.size(), table.name.size() + 1))));
  return parts;
}

}  // namespace

bool has_same_key(const collection_model& former, const collection_model& wanted) {
  return former.key_path == wanted.key_path && former.identity == wanted.identity;
}

std::string differences(const collection_model& former, const collection_model& wanted) {
  std::vector<std::string> found;
  if (former.name != wanted.name) found.push_back("renamed from " + former.name);
  if (!has_same_key(former, wanted)) found.emplace_back("new key");
  const auto list = [&](std::string_view verb, const auto& these, const auto& others) {
    for (const auto& part : these)
      if (std::ranges::count(others, part) == 0) found.push_back(fmt::format("{} {}", verb, part));
  };
  list("adds", parts_of(wanted), parts_of(former));
  list("omits", parts_of(former), parts_of(wanted));
  if (found.empty() && !json_equal(former.definition, wanted.definition)) return "changed rules";
  return fmt::to_string(fmt::join(found, ", "));
}

}  // namespace millrace::migrating
