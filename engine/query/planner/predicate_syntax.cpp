// Translates a predicate that is written in SQL into a query document.
#include "engine/json/writer.hpp"
#include "engine/query/planner/analysis.hpp"
#include "engine/query/planner/predicate_forms.hpp"
#include "engine/query/sql/condition.hpp"
#include "engine/query/sql/forms.hpp"
#include "millrace/query_syntax.hpp"

namespace millrace::planner {
namespace {

struct translator {
  query::slot_id document;
  const std::string& at;

  json::value operator()(const query::node& what) const {
    if (const auto* constant = what.as<query::literal>()) return escaped(constant->value);
    if (const auto member = member_of(what, document)) return path_to(*member);
    const auto* applied = what.as<query::call>();
    if (applied == nullptr) refuse();
    json::array operands;
    for (const auto& one : applied->args) operands.push_back((*this)(*one));
    if (applied->op != &select::in_fixed) return {{twin_of(*applied->op), std::move(operands)}};
    const json::array choices(operands.begin() + 1, operands.end());
    return {{"$eq", json::array{operands.front(), json::object{{"$seq", choices}}}}};
  }

  std::string_view twin_of(const query::operator_def& sql) const {
    static const std::map<const query::operator_def*, std::string_view> twins{
        {&select::equal, "$eq"},         {&select::not_equal, "$ne"},
        {&select::less, "$lt"},          {&select::at_most, "$le"},
        {&select::greater, "$gt"},       {&select::at_least, "$ge"},
        {&select::join_text, "$concat"}, {&query::builtin("$and"), "$and"},
        {&query::builtin("$or"), "$or"}};
    const auto found = twins.find(&sql);
    if (found == twins.end()) refuse();
    return found->second;
  }

  json::value escaped(json::value constant) const {
    if (constant.is_null()) refuse();  // In SQL it equals nothing, and in a document it does.
    if (auto* text = constant.if_string();
        text != nullptr && text->starts_with('$') && !text->starts_with(claim_prefix))
      text->insert(0, "$");
    return constant;
  }

  static json::value path_to(const member_path& member) {
    std::string text = "$it";
    for (const auto& step : member)
      text +=
          std::visit([](const auto& one) { return '[' + to_json(json::value(one)) + ']'; }, step);
    return json::value(text);
  }

  [[noreturn]] void refuse() const {
    refuse_predicate(
        "in SQL it may only compare members with constants, as tenant = 'acme' does, and combine "
        "such tests without negation; write any other as a query document",
        at);
  }
};

}  // namespace
}  // namespace millrace::planner

namespace millrace {

json::value predicate_document(const json::value& written, const std::string& at) {
  if (!select::is_sql_condition(written)) return written;
  query::program compiled;
  try {
    compiled = select::compile_condition(written, {});
  } catch (const error& failure) {
    planner::refuse_predicate(failure.reason(), at);
  }
  // A condition that reads no member is a constant, and the caller refuses every constant.
  if (compiled.externals.empty()) return true;
  return planner::translator{compiled.externals.front().slot, at}(*compiled.root);
}

bool is_name_separator(char c) {
  const auto byte = static_cast<unsigned char>(c);
  return byte < 128 && std::isalnum(byte) == 0;
}

}  // namespace millrace
