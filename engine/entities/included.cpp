#include "engine/entities/included.hpp"

#include <algorithm>

#include "engine/documents/keys.hpp"
#include "engine/documents/table_set.hpp"
#include "engine/storage/sqlite/query_dialect.hpp"

namespace millrace {
namespace {

class gatherer {
public:
  gatherer(const collection_model& owner, const relation_model& relation,
           std::vector<included_row>& into)
      : owner_{owner}, relation_{relation}, rows_{into} {}

  struct parent {
    const document_table& table;
    const json::value& key;
    const json::value& document;
  };

  void gather(const parent& above, const relation_model& relation, const json::value& member) {
    if (relates_nothing(member)) return;
    if (member.is_number() && relation.kind != relation_kind::to_one) return;  // A loaded count.
    if (relation.kind == relation_kind::to_one) return gather_one(above, relation, member);
    if (!member.is_array()) refuse();
    const auto is_nested = depth_ > 0;
    // The write adds top-level links, so only nested ones must already exist.
    if (relation.kind == relation_kind::many_to_many && is_nested)
      for (const auto& target : linked_keys(relation, member))
        add(above.table.siblings().at(relation.through),
            link_document(relation, above.key, target));
    for (const auto& item : member.get_array())
      if (item.is_object() || relation.kind != relation_kind::many_to_many)
        gather_one(above, relation, item);
  }

  void gather_summary(const parent& above, const json::value& member) {
    const auto& tables = above.table.siblings();
    if (relation_.kind == relation_kind::to_one) {
      if (!above.document.get_object().contains(relation_.own_column))
        add(above.table, above.key, {{relation_.own_column, nullptr}});
    } else if (relation_.kind == relation_kind::one_to_many) {
      add_count(tables.at(relation_.target), relation_.target_column, above.key, member);
    } else {
      add_count(tables.at(relation_.through), relation_.link_columns.own, above.key, member);
    }
  }

private:
  void gather_one(const parent& above, const relation_model& relation, json::value item) {
    const auto& target = above.table.siblings().at(relation.target);
    if (!item.is_object()) refuse();
    const auto related = target.take_relations(item);
    auto& members = item.get_object();
    for (const auto& name : key_members(target.model()))
      if (!members.contains(name)) refuse();
    const auto key = document_key(target.model(), item);

    if (relation.kind == relation_kind::one_to_many) {
      const auto& via = members.emplace(relation.target_column, above.key).first->value();
      if (above.key.is_null() || !json_equal(via, above.key)) refuse();
    } else if (relation.kind == relation_kind::to_one) {
      const auto* via = above.document.get_object().if_contains(relation.own_column);
      if (via == nullptr || !json_equal(*via, key))
        add(above.table, above.key, {{relation.own_column, key}});
    }
    if (members.size() > 1) add(target, key, members);  // A key alone is only a reference.

    ++depth_;
    for (const auto& [name, member] : related)
      gather({target, key, item}, *target.model().find_relation(name), member);
    --depth_;
  }

  void add(const document_table& table, const json::value& key, json::object members = {}) {
    if (key.is_null()) refuse();
    rows_.push_back({&table, key, std::move(members), std::nullopt, &owner_, &relation_});
  }

  void add_count(const document_table& table, std::string_view column, const json::value& key,
                 const json::value& member) {
    const auto count = member.is_number()
                           ? member
                           : json::value(member.is_array() ? member.get_array().size() : 0);
    rows_.push_back({&table, nullptr, {{column, key}}, count, &owner_, &relation_});
  }

  [[noreturn]] void refuse() const { throw unstored_relation(owner_, relation_); }

  const collection_model& owner_;
  const relation_model& relation_;
  std::vector<included_row>& rows_;
  int depth_ = 0;
};

}  // namespace

bool included_row::is_true(sqlite::connection& db, visibility is_visible) const {
  if (count) {
    const auto& [column, value] = *members.begin();
    const auto sql = sql::select_where(table->name(), sql::row_count, column);
    return json_equal(db.scalar(sql, value), *count);
  }
  const auto stored = table->get(db, key);
  return stored && is_visible(table->name(), *stored) &&
         std::ranges::all_of(members, [&](const json::key_value_pair& member) {
           return is_touched(table->model(), member.key()) ||
                  json_equal(member.value(), member_of(*stored, member.key()));
         });
}

bool included_row::is_true(sqlite::connection& db) const {
  return is_true(db, [](std::string_view, const json::value&) { return true; });
}

error included_row::refusal() const {
  return unstored_relation(*owner, *relation);
}

std::vector<included_row> included_rows(const document_table& owner, const json::value& key,
                                        const json::value& document, const json::object& related,
                                        writing kind) {
  std::vector<included_row> rows;
  for (const auto& [name, member] : related) {
    const auto& relation = *owner.model().find_relation(name);
    gatherer one{owner.model(), relation, rows};
    one.gather({owner, key, document}, relation, member);
    const bool lists_children = relation.kind == relation_kind::one_to_many && member.is_array();
    if ((kind != writing::insert && lists_children && !key.is_null()) ||
        (kind == writing::update && !member.is_structured()))
      one.gather_summary({owner, key, document}, member);
  }
  return rows;
}

}  // namespace millrace
