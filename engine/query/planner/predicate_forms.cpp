#include "engine/query/planner/predicate_forms.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "engine/json/writer.hpp"
#include "engine/query/planner/analysis.hpp"
#include "millrace/query_syntax.hpp"

namespace millrace::planner {
namespace {

using namespace query;

constexpr auto allowed_forms =
    R"(compare members of $it with constants, as {"$eq": ["$it.tenant", "acme"]} does, or search )"
    "them for a string that is not empty, and combine those with $and, $or and $not";

std::string_view operator_of(const node& test) {
  const auto* applied = test.as<call>();
  return applied != nullptr ? applied->op->name : "";
}

bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

// The type of every value in a constant operand, as `$is-TYPE` names it, or else "".
std::string_view type_of(const node& operand) {
  if (const auto* constant = operand.as<literal>()) {
    const auto& value = constant->value;
    if (value.is_structured()) return "";
    if (value.is_null()) return "null";
    return value.is_string() ? "string" : value.is_bool() ? "boolean" : "number";
  }
  if (operator_of(operand) != "$seq" || operand.as<call>()->args.empty()) return "";
  const auto& items = operand.as<call>()->args;
  const auto type = type_of(*items.front());
  return std::ranges::all_of(items, [&](const expr& one) { return type_of(*one) == type; }) ? type
                                                                                            : "";
}

// What a schema proves of a member. Draft 7 ignores whatever stands beside a `$ref`.
struct schema_facts {
  std::string_view type;
  bool present = false;

  schema_facts(const collection_model& model, const member_path& path) {
    const auto is_key_column = [&](std::size_t key) { return model.columns[key].path == path; };
    const bool is_key = path == member_path{model.key_path.begin(), model.key_path.end()} ||
                        std::ranges::any_of(model.keys, is_key_column);
    bool is_required = true;
    for (auto step = path.begin();; ++step) {
      const auto* schema = schema_at(model.schema(), {path.begin(), step});
      if (schema == nullptr || schema->contains("$ref")) return;
      const auto* named = schema->if_contains("type");
      const std::string_view here = named != nullptr && named->is_string()
                                        ? std::string_view{named->get_string()}
                                        : std::string_view{};
      if (step == path.end()) {
        type = here == "integer" ? "number" : here;
        present = is_key || is_required;
        return;
      }
      const bool has_key = !model.key_path.empty() || !model.is_collection();
      const bool is_object = here == "object" || (step == path.begin() && has_key);
      is_required = is_required && is_object && lists_as_required(*schema, *step);
    }
  }

  static bool lists_as_required(const json::object& schema, const member_path::value_type& step) {
    const auto* name = std::get_if<std::string>(&step);
    const auto* names = schema.if_contains("required");
    return name != nullptr && names != nullptr && names->is_array() &&
           std::ranges::count(names->get_array(), json::value(*name)) > 0;
  }
};

struct form_check {
  // The tests of one member that stand beside a test, and settle what it would leave open.
  using guards = std::vector<std::pair<std::string_view, member_path>>;

  slot_id slot;
  const collection_model& model;
  bool validated;
  const std::string& at;

  expr checked(const expr& written, bool negated, const guards& known) const {
    const auto& test = *written;
    const auto name = operator_of(test);
    if (name == "$not")
      return map_children(written,
                          [&](const expr& part) { return checked(part, !negated, known); });
    if (name == "$and" || name == "$or") return checked_parts(written, negated, known);
    if (is_search(test)) return checked_search(written, negated, known);
    if (is_among(name, {"$eq", "$ne", "$lt", "$le", "$gt", "$ge"}))
      return checked_comparison(written, negated, known);
    const bool is_allowed = is_among(name, {"$exists", "$empty"}) || (is_type(name) && !negated);
    if (!is_allowed || !member_at(test, 0)) refuse(test, allowed_forms);
    return written;
  }

  static bool is_type(std::string_view name) {
    return is_among(name, {"$is-string", "$is-number", "$is-boolean"});
  }

  [[noreturn]] void refuse(const node& test, std::string_view why) const {
    refuse_predicate(why, at + test.doc_path);
  }

  // The whole document is no member: a test of it tells no document from another.
  std::optional<member_path> member_at(const node& test, std::size_t operand) const {
    auto path = member_of(*test.as<call>()->args.at(operand), slot);
    return path && !path->empty() ? path : std::nullopt;
  }

  expr checked_parts(const expr& written, bool negated, guards known) const {
    const auto& test = *written;
    const auto& parts = test.as<call>()->args;
    const bool needs_all = operator_of(test) == "$and";
    for (const auto& part : parts) {
      const auto name = operator_of(*part);
      const bool is_guard = needs_all ? name == "$exists" || is_type(name) : name == "$empty";
      if (is_guard && !negated)
        if (auto member = member_at(*part, 0)) known.emplace_back(name, *std::move(member));
    }
    return map_children(written, [&](const expr& part) { return checked(part, negated, known); });
  }

  expr checked_comparison(const expr& written, bool negated, const guards& known) const {
    const auto& test = *written;
    const std::size_t side = member_at(test, 0) ? 0 : 1;
    const auto member = member_at(test, side);
    const auto& constant = *test.as<call>()->args.at(1 - side);
    if (!member || !free_slots(constant).empty() || !cannot_fail(constant))
      refuse(test, allowed_forms);
    const bool excludes = operator_of(test) == "$ne";
    if (excludes && constant.count == cardinality::many) refuse(test, allowed_forms);
    const auto type = type_of(constant);
    const bool is_negative = negated || (excludes && type != "null");
    return is_negative ? settled(written, side, type, negated, known) : written;
  }

  expr checked_search(const expr& written, bool negated, const guards& known) const {
    const auto& test = *written;
    const auto member = member_at(test, 0);
    const auto* sought = test.as<call>()->args.back()->as<literal>();
    const auto* text = sought != nullptr ? sought->value.if_string() : nullptr;
    if (!member || text == nullptr || text->empty()) refuse(test, allowed_forms);
    if (negated) return settled(written, 0, "string", true, known);
    const auto name = operator_of(test);
    const bool open_start = name != "$starts-with" && !is_name_separator(text->front());
    const bool open_end = name != "$ends-with" && !is_name_separator(text->back());
    if (open_start || open_end)
      refuse(test, fmt::format(R"({} of a name would also match a longer name; put a separator {} )"
                               R"(it, as in {{"$concat": [{}NAME{}]}}, or use $eq)",
                               name,
                               open_start && open_end ? "on each side of"
                               : open_end             ? "after"
                                                      : "before",
                               open_start ? R"("/", )" : "", open_end ? R"(, "/")" : ""));
    return written;
  }

  // A negative test also passes a member of another type, and under `$not` a missing one.
  expr settled(const expr& written, std::size_t side, std::string_view type, bool negated,
               const guards& known) const {
    const auto& test = *written;
    const auto member = *member_at(test, side);
    const auto is_known = [&](std::string_view name) {
      return std::ranges::count(known, guards::value_type{name, member}) > 0;
    };
    const auto type_test = fmt::format("$is-{}", type);
    if (is_known(type_test)) return written;
    const schema_facts proven{model, member};
    const bool exists = proven.present || is_known("$exists") || is_known("$empty");
    if (validated && !type.empty() && proven.type == type && (exists || !negated)) {
      // A document may have been stored before the schema said so.
      const auto apply = [&](std::string_view name, std::vector<expr> operands) {
        return make_call(builtin(name), std::move(operands), test.doc_path);
      };
      const auto has_type = apply(type_test, {test.as<call>()->args.at(side)});
      return negated ? apply("$or", {apply("$not", {has_type}), written})
                     : apply("$and", {has_type, written});
    }
    refuse(test,
           fmt::format(R"(a negative test also passes a member that is {}an array or of another )"
                       R"(type; test for what is allowed, or put {{"{}": MEMBER}} beside it in an )"
                       R"($and, or give the member one type in the schema{})",
                       negated ? "missing, " : "", is_type(type_test) ? type_test : "$is-string",
                       negated ? " and require it" : ""));
  }
};

}  // namespace

void refuse_predicate(std::string_view why, const std::string& at) {
  throw error{errc::bad_option,
              fmt::format("this cannot be a mandatory predicate: {}", why),
              {.doc_path = at}};
}

expr fold_concat(const expr& test) {
  if (operator_of(*test) != "$concat")
    return map_children(test, [](const expr& part) { return fold_concat(part); });
  std::string text;
  for (const auto& part : test->as<call>()->args) {
    const auto* constant = part->as<literal>();
    if (constant == nullptr || constant->value.is_structured()) return test;
    const auto& value = constant->value;
    text += value.is_string() ? std::string{value.get_string()} : to_json(value);
  }
  return make_node(literal{json::value(text)}, test->doc_path);
}

bool is_search(const node& test) {
  return is_among(operator_of(test), {"$starts-with", "$ends-with", "$contains"});
}

expr safe_form(const expr& test, slot_id slot, const collection_model& model, bool validated,
               const std::string& at) {
  return form_check{slot, model, validated, at}.checked(test, false, {});
}

}  // namespace millrace::planner
