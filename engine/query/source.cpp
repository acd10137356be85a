#include "engine/query/source.hpp"

#include <algorithm>

#include "engine/query/frame.hpp"

namespace millrace::query {

item source::whole(const input& which, frame& run) {
  builder made{run, ""};
  json::array documents;
  each_document(scan{which.collection}, run, [&](const item& document) {
    documents.push_back(made.adopt(document));
    return true;
  });
  return made.finish(std::move(documents));
}

bool value_source::each_document(const scan& which, frame& run, sink out) {
  const auto documents = whole(input{which.collection}, run);
  return !documents->is_array() ||
         std::ranges::all_of(documents->get_array(), [&](const json::value& document) {
           return out(item::borrow(document));
         });
}

item value_source::whole(const input& which, frame& /*run*/) {
  static const json::value no_documents = json::array();
  if (which.collection.empty()) return item::borrow(value_);
  const auto* found =
      value_.is_object() ? value_.get_object().if_contains(which.collection) : nullptr;
  return item::borrow(found != nullptr ? *found : no_documents);
}

}  // namespace millrace::query
