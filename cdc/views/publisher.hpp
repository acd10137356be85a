#pragma once

#include <set>

#include "engine/query/function_ref.hpp"
#include "engine/storage/log_format.hpp"
#include "engine/storage/sqlite/connection.hpp"

namespace millrace {

/// Keeps the collection that has a view's name equal to the view's answer. It gathers removals and
/// additions first, so an item that moves between stored rows is one change, or none.
class view_publisher {
public:
  view_publisher(sqlite::connection& db, const std::string& view);

  /// `name` is an item's key, and both it and `item` are JSON text.
  void add(std::string_view name, std::string_view item) { added_.emplace_back(name, item); }
  void remove(std::string_view name) { removed_.emplace(name); }
  void discard() {
    added_.clear();
    removed_.clear();
  }

  /// Visits the keys that the collection holds. `visit` may remove the one that it is given.
  void each_name(query::function_ref<void(std::string_view)> visit);

  /// Writes what has gathered, and reports each document that really changed.
  void apply(query::function_ref<void(const log_record&)> changed);

private:
  void write(const std::string& name, const std::string* item,
             query::function_ref<void(const log_record&)> changed);

  sqlite::connection& db_;
  const std::string& view_;
  struct {
    std::string keys, find, insert, update, remove;
  } sql_;
  std::vector<std::pair<std::string, std::string>> added_;
  std::set<std::string> removed_;
};

}  // namespace millrace
