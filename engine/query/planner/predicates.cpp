#include "engine/query/planner/predicates.hpp"

#include <fmt/format.h>

#include "engine/documents/keys.hpp"
#include "engine/json/pointer.hpp"
#include "engine/json/writer.hpp"
#include "engine/missing.hpp"
#include "engine/query/compile.hpp"
#include "engine/query/planner/conditions.hpp"
#include "engine/query/planner/predicate_forms.hpp"
#include "millrace/query_syntax.hpp"

namespace millrace::planner {
namespace {

query::program compile_predicate(const json::value& written, const std::string& at) {
  try {
    return query::compile(written, {.externals = std::vector<std::string>{"it"}});
  } catch (const error& failure) {
    refuse_predicate(failure.reason(), at + failure.details().doc_path.value_or(""));
  }
}

std::optional<condition> in_sql(const query::node& test, query::slot_id slot, const table& from) {
  loop_scope scope{from, slot};
  return translate(test, scope);
}

// Makes each search false, as a comparison is, where its member is of another kind.
query::expr only_in_strings(const query::expr& test) {
  if (!is_search(*test))
    return query::map_children(test, [](const query::expr& part) { return only_in_strings(part); });
  const auto& member = test->as<query::call>()->args.front();
  return conjunction(
      {query::make_call(query::builtin("$is-string"), {member}, test->doc_path), test});
}

bool passes(const query::program& predicate, const json::value& document) {
  const json::object placeholder{{"it", nullptr}};  // Spares the frame an error's making.
  query::frame run{predicate, {.externals = &placeholder}};
  run.set(predicate.externals.front().slot, query::item::borrow(document));
  return query::truth(*predicate.root, run);
}

// The test that there is a value, of a reader that gives one only for the documents that pass.
condition as_callback(std::shared_ptr<const query::program> predicate, const table& from) {
  auto documents = from.documents(std::nullopt);
  documents.read = [predicate = std::move(predicate), read = documents.read](column_values row) {
    return passes(*predicate, *read(row)) ? std::optional<json::value>{true} : std::nullopt;
  };
  return {.test = {.holds = relation::exists}, .value = std::move(documents)};
}

json::array keys_written(const row_write& write, const write_result& result) {
  const auto* batch = std::get_if<row_write::insert_rows>(&write.action);
  if (batch == nullptr) return json::array(1, write.key_after(result));
  if (batch->allocating) return result.value.as_array();
  json::array keys;
  for (const auto* row : batch->rows)
    keys.push_back(document_key(write.target->model(), row->document));
  return keys;
}

}  // namespace

void predicate_set::add(const profile& bounds, const table_set& tables, const table_map& mapped,
                        bool validated) {
  for (const auto& [name, written] : bounds.predicates) {
    const auto at = child_pointer("/predicates", name);
    const auto& from = *mapped.at(tables.at(name).name());
    auto compiled = compile_predicate(predicate_document(written, at), at);
    if (compiled.externals.empty())
      refuse_predicate(
          R"(it tests nothing; test a member, as {"$eq": ["$it.tenant", "acme"]} does)", at);
    const auto slot = compiled.externals.front().slot;
    compiled.root =
        safe_form(fold_concat(compiled.root), slot, tables.at(name).model(), validated, at);
    // Its operands are evaluated in the frames of other programs, so they may use no slot.
    if (compiled.slots != 1) refuse_predicate("it may have no filter or variable", at);
    auto translated = in_sql(*compiled.root, slot, from);
    const bool decided = translated && translated->decides;
    if (!decided) compiled.root = only_in_strings(compiled.root);
    predicate added{std::make_shared<const query::program>(std::move(compiled))};
    if (translated) added.in_sql.push_back(*std::move(translated));
    if (!decided) added.in_sql.push_back(as_callback(added.program, from));
    by_collection_[name].push_back(std::move(added));
  }
}

bool predicate_set::binds(const row_write& write) const {
  const auto binds_links = [&](const auto& links) { return binds(links.first->through); };
  const auto binds_row = [&](const included_row& row) { return binds(row.table->name()); };
  return binds(write.target->name()) || std::ranges::any_of(write.links, binds_links) ||
         std::ranges::any_of(write.included, binds_row);
}

void predicate_set::require_unbound(std::string_view view,
                                    const std::vector<std::string>& sources) const {
  for (const auto& source : sources)
    if (binds(source))
      throw error{
          errc::profile_refused,
          fmt::format(R"(the view "{}" covers all of "{}", of which the profile hides some; )"
                      "run its query instead",
                      view, source),
          {.collection = source}};
}

std::vector<condition> predicate_set::conditions(std::string_view collection) const {
  std::vector<condition> all;
  if (const auto found = by_collection_.find(collection); found != by_collection_.end())
    for (const auto& one : found->second) std::ranges::copy(one.in_sql, std::back_inserter(all));
  return all;
}

bool predicate_set::admits(std::string_view collection, const json::value& document) const {
  const auto found = by_collection_.find(collection);
  return found == by_collection_.end() ||
         std::ranges::all_of(found->second,
                             [&](const predicate& one) { return passes(*one.program, document); });
}

bool predicate_set::restrict(change& seen) const {
  for (auto* image : {&seen.old_image, &seen.new_image})
    if (*image && !admits(seen.collection, **image)) image->reset();
  return seen.old_image || seen.new_image;
}

change_handler predicate_set::restrict(change_handler handler) const {
  if (empty()) return handler;
  return [this, handler = std::move(handler)](std::span<const change> batch) {
    std::vector<change> visible;
    for (auto one : batch)
      if (restrict(one)) visible.push_back(std::move(one));
    if (!visible.empty()) handler(visible);
  };
}

write_result predicate_set::guard(sqlite::connection& db, const row_write& write,
                                  query::function_ref<write_result()> apply) const {
  const auto& target = *write.target;
  const auto is_hidden = [&](const json::value& key) {
    const auto stored = key.is_null() ? std::nullopt : target.get(db, key);
    return stored && !admits(target.name(), *stored);
  };
  const auto refusal = [&](const json::value& key, std::string_view why) {
    return error{errc::profile_refused,
                 fmt::format("\"{}\" {}", target.name(), why),
                 {.collection = target.name(), .key = key}};
  };
  if (is_hidden(write.key)) {
    if (write.is<row_write::remove>()) return {false, false};
    if (write.is<row_write::patch>() || write.is<row_write::increment>())
      throw target.about(write.key, missing_document(target.name(), write.key));
    throw refusal(write.key, "has this key outside the profile's predicate; use another key");
  }
  const auto is_visible = [&](std::string_view table, const json::value& row) {
    return admits(table, row);
  };
  for (const auto& row : write.included)  // A count would tell of hidden rows.
    if (binds(row.table->name()) && (row.count || !row.is_true(db, is_visible)))
      throw target.about(write.key, row.refusal());
  auto result = apply();
  for (const auto& key : keys_written(write, result))
    if (is_hidden(key))
      throw refusal(key, "takes only documents that pass the profile's predicate");
  for (const auto& [relation, keys] : write.links)
    for (const auto& key : keys)
      if (!admits(relation->through, link_document(*relation, write.key_after(result), key)))
        throw refusal(write.key, "takes only links that pass the profile's predicate");
  return result;
}

}  // namespace millrace::planner
