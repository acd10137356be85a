#include "engine/catalog/migration/steps.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "engine/documents/rewrite.hpp"
#include "engine/json/writer.hpp"
#include "engine/model/reading.hpp"
#include "engine/query/sql/condition.hpp"
#include "engine/schema/shape.hpp"
#include "engine/text.hpp"

namespace millrace::migrating {
namespace {

using names = std::set<std::string>;

[[noreturn]] void refuse(std::string reason) {
  throw error{errc::bad_migration, std::move(reason)};
}

std::string text_in(const json::object& step, std::string_view member) {
  const auto& value = reading::member_or_null(step, member);
  if (!value.is_string()) refuse(fmt::format("\"{}\" must be a name", member));
  return std::string{value.get_string()};
}

// A few names make the point, and documents may have any number.
void note_lost(names& lost, std::string_view member) {
  constexpr std::size_t most = 10;
  if (lost.size() < most) lost.emplace(member);
}

document_edit rename_member(const std::string& from, const std::string& to) {
  const patch_step move{patch_verb::move, member_pointer(to), member_pointer(from)};
  if (move.path == move.from) refuse("a member cannot be renamed to itself");
  return [=](json::value& document, names& lost) {
    if (resolve(document, move.from) == nullptr) return true;
    if (resolve(document, move.path) != nullptr) note_lost(lost, to);
    auto* parent = &document;
    for (std::size_t i = 0; i + 1 < move.path.size() && parent->is_object(); ++i)
      parent = &parent->get_object().emplace(move.path[i], json::object{}).first->value();
    apply_patch(document, {&move, 1});
    return true;
  };
}

document_edit remove_member(const std::string& member) {
  const patch_step removal{patch_verb::remove, member_pointer(member)};
  return [=](json::value& document, names& lost) {
    if (resolve(document, removal.path) == nullptr) return true;
    note_lost(lost, member);
    apply_patch(document, {&removal, 1});
    return true;
  };
}

document_edit set_members(assignments members) {
  return [members = std::move(members)](json::value& document, names& lost) mutable {
    const auto steps = members.steps_for(document);
    for (const auto& step : steps)
      if (step.verb == patch_verb::remove) note_lost(lost, step.path.back());
    apply_patch(document, steps);
    return true;
  };
}

document_edit transform(document_expression query) {
  return [query = std::move(query)](json::value& document, names& lost) mutable {
    auto result = query.value_for(document);
    if (!result) return false;
    if (const auto* members = document.if_object())
      for (const auto& member : *members)
        if (!result->is_object() || !result->get_object().contains(member.key()))
          note_lost(lost, member.key());
    document = *std::move(result);
    return true;
  };
}

document_edit only_where(query::program condition, document_edit edit) {
  return [condition = std::move(condition), edit = std::move(edit)](json::value& document,
                                                                    names& lost) mutable {
    return !select::holds(condition, {{"it", document}}) || edit(document, lost);
  };
}

class step_reader {
public:
  step_reader(model former, const table_set& wanted,
              std::function<bool(const std::string&)> is_empty)
      : wanted_{wanted}, is_empty_{std::move(is_empty)} {
    for (auto& table : former.collections) {
      auto name = table.name;
      auto declined = table.defaults;
      std::erase_if(declined, [&](const default_model& one) {
        const auto* column = table.find_column(one.member);
        return column == nullptr || !column->nullable;
      });
      work_.tables.push_back({std::move(table), std::move(name), {}, std::move(declined)});
    }
  }

  void read(const json::value& written) {
    const auto& step = reading::object_with(
        written,
        {"in", "rename", "to", "remove", "set", "transform", "where", "dropView", "dropConsumer"},
        "a step", "", errc::bad_migration);
    if (step.contains("in"))
      read_edit(step);
    else if (step.size() == 2 && step.contains("rename"))
      rename_table(text_in(step, "rename"), text_in(step, "to"));
    else if (step.size() == 1 && step.contains("dropView"))
      work_.dropped_views.push_back(text_in(step, "dropView"));
    else if (step.size() == 1 && step.contains("dropConsumer"))
      work_.dropped_consumers.push_back(text_in(step, "dropConsumer"));
    else
      refuse(R"(a step has "in" and an edit, "rename" and "to", "dropView", or "dropConsumer")");
  }

  declared_work finish() && {
    for (auto& table : work_.tables) {
      if (table.former.kind == table_kind::join) follow_entities(table);
      if (!table.name.empty() && table.name != table.former.name &&
          wanted_.find(table.name) == nullptr)
        refuse(fmt::format(R"("{}" is renamed to "{}", which the model does not have)",
                           table.former.name, table.name));
    }
    return std::move(work_);
  }

private:
  lineage* find(std::string_view name) {
    const auto found = std::ranges::find(work_.tables, name, &lineage::name);
    return found == work_.tables.end() ? nullptr : &*found;
  }

  void read_edit(const json::object& step) {
    const auto name = text_in(step, "in");
    const std::size_t members =
        2U + (step.contains("where") ? 1 : 0) + (step.contains("rename") ? 1 : 0);
    if (step.size() != members)
      refuse(R"(give one of "rename" with "to", "remove", "set" and "transform")");
    auto edit = edit_of(step);
    if (const auto* condition = step.if_contains("where"))
      edit = only_where(select::compile_condition(*condition, {.registry = &wanted_.operators()}),
                        std::move(edit));
    if (const auto* table = find(name);
        table != nullptr && table->edits.empty() && step.contains("rename"))
      require_member(table->former, text_in(step, "rename"));
    if (auto* table = find(name)) {
      table->edits.push_back(std::move(edit));
      if (!step.contains("where")) follow_members(table->declined, step);
    } else if (wanted_.find(name) == nullptr) {  // Otherwise it is new, and starts empty.
      refuse_name(name);
    }
  }

  static void follow_members(std::vector<default_model>& defaults, const json::object& step) {
    const auto is = [&](std::string_view role, const default_model& one) {
      return step.contains(role) && member_pointer(text_in(step, role)) == pointer{one.member};
    };
    std::erase_if(defaults, [&](const default_model& one) { return is("remove", one); });
    for (auto& one : defaults)
      if (is("rename", one)) one.member = member_pointer(text_in(step, "to")).front();
  }

  // A misspelt one would match nothing, and then count as done.
  static void require_member(const collection_model& table, const std::string& member) {
    const shape known{table.schema()};
    if (!member.starts_with('/') && !known.declares(member) && !known.takes_any_name())
      refuse(fmt::format(
          "{} has no member {}{} To rename one that its schema does not declare, "
          "write it as a JSON Pointer",
          table.name, excerpt(json::value(member)), did_you_mean(member, known.member_names())));
  }

  document_edit edit_of(const json::object& step) const {
    if (step.contains("rename")) return rename_member(text_in(step, "rename"), text_in(step, "to"));
    if (step.contains("remove")) return remove_member(text_in(step, "remove"));
    if (const auto* query = step.if_contains("transform"))
      return transform({*query, wanted_.operators()});
    const auto& members = reading::member_or_null(step, "set");
    if (!members.is_object()) refuse(R"("set" must map members to expressions)");
    return set_members({members.get_object(), wanted_.operators()});
  }

  void rename_table(const std::string& from, const std::string& to) {
    auto* table = find(from);
    if (table == nullptr) refuse_name(from);
    // An open with the new model, before the rename was declared, will have made it.
    if (auto* taken = find(to)) {
      if (taken == table || !is_empty_(taken->former.name))
        refuse(fmt::format("the file already has \"{}\"", to));
      taken->name.clear();
    }
    table->name = to;
  }

  // A join table's name and members are made from those of its entities.
  void follow_entities(lineage& join) {
    names linked;
    for (const auto& column : join.former.columns) {
      const auto& entity = *std::ranges::find(
          work_.tables, column.references->table,
          [](const lineage& other) -> const std::string& { return other.former.name; });
      linked.insert(entity.name);
      if (entity.name != entity.former.name && column.name == join_column(entity.former.name))
        join.edits.push_back(rename_member(column.name, join_column(entity.name)));
    }
    if (join.edits.empty() || wanted_.find(join.name) != nullptr) return;
    for (const auto& table : wanted_)
      if (const auto& model = table.model();
          model.kind == table_kind::join && find(model.name) == nullptr &&
          linked == names{model.columns[0].references->table, model.columns[1].references->table}) {
        join.name = model.name;
        return;
      }
  }

  [[noreturn]] void refuse_name(const std::string& name) const {
    std::vector<std::string> known;
    known.reserve(work_.tables.size());
    for (const auto& table : work_.tables) known.push_back(table.name);
    refuse("at this step there is no collection " + excerpt(json::value(name)) +
           did_you_mean(name, known));
  }

  const table_set& wanted_;
  std::function<bool(const std::string&)> is_empty_;
  declared_work work_;
};

}  // namespace

declared_work read_steps(model former, const std::vector<migration>& pending,
                         const table_set& wanted,
                         const std::function<bool(const std::string&)>& is_empty) {
  step_reader reader{std::move(former), wanted, is_empty};
  for (const auto& [name, steps] : pending)
    for (std::size_t i = 0; i < steps.size(); ++i) try {
        reader.read(steps[i]);
      } catch (const error& failure) {
        throw error{failure.code() == errc::bad_model ? errc::bad_migration : failure.code(),
                    failure.reason(),
                    {.doc_path = fmt::format("{}/{}", child_pointer("/migrations", name), i)}};
      }
  return std::move(reader).finish();
}

}  // namespace millrace::migrating
