#pragma once

#include <set>

#include "engine/entities/load/selection.hpp"

// A load's specification, checked against the model and the profiles.
namespace millrace::load {

/// The root of a load, or one include.
struct level {
  const document_table* table = nullptr;
  const relation_model* relation = nullptr;  ///< Null for the root.
  selection rows;
  std::optional<selection> links;  ///< Of a many-to-many relation's join table.
  planner::member_set select;
  std::optional<std::size_t> take;
  std::size_t skip = 0;
  bool counts = false;
  std::vector<level> includes;
};

/// It never changes, and any thread may run it.
struct plan {
  level root;
  json::value after;             ///< Null for the first page.
  std::set<std::string> tables;  ///< All that it reads, join tables included.
};

/// Throws JD0032, JD0011 or a clause's compile error, each with its place in `spec`.
plan prepare(const document_table& entity, const json::value& spec, const table_set& tables,
             const planner::query_engine& queries, const std::optional<profile>& tighter = {});

/// Throws JD0032.
[[noreturn]] void refuse(std::string reason, std::string at);

}  // namespace millrace::load
