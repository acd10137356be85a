#include "app/input/keyed.hpp"

namespace millrace::app {
namespace {

constexpr const char* document_member = "_doc";

}  // namespace

json::value with_key(json::value document, json::value key, const shape& schema) {
  json::object item;
  item[key_member] = std::move(key);
  auto* members = document.if_object();
  if (members == nullptr || members->contains(key_member) || members->contains(document_member) ||
      schema.declares(key_member))
    item[document_member] = std::move(document);
  else
    for (auto& member : *members) item[member.key()] = std::move(member.value());
  return item;
}

std::optional<json::value> take_key(json::value& item, const shape& schema) {
  auto* members = item.if_object();
  if (members == nullptr || !members->contains(key_member)) return std::nullopt;
  auto key = members->at(key_member);
  if (members->size() == 2 && members->contains(document_member)) {
    auto document = std::move(members->at(document_member));
    item = std::move(document);
    return key;
  }
  if (schema.declares(key_member)) return std::nullopt;
  members->stable_erase(key_member);
  return key;
}

}  // namespace millrace::app
