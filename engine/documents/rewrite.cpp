#include "engine/documents/rewrite.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include "engine/json/writer.hpp"
#include "engine/query/compile.hpp"
#include "engine/query/evaluate.hpp"
#include "engine/schema/shape.hpp"
#include "engine/text.hpp"

namespace millrace {
namespace {

query::program compile_over_it(const json::value& written, const operator_registry& operators,
                               const json::object& externals) {
  std::vector<std::string> names{"it"};
  for (const auto& one : externals) names.emplace_back(one.key());
  return query::compile(written,
                        {.externals = names, .registry = &operators, .schemas = json_schema()});
}

}  // namespace

document_expression::document_expression(const json::value& written,
                                         const operator_registry& operators, json::object externals)
    : program_{compile_over_it(written, operators, externals)}, externals_{std::move(externals)} {}

std::optional<json::value> document_expression::value_for(const json::value& document) {
  externals_["it"] = document;
  query::frame run{program_, {.externals = &externals_}};
  const auto item = query::single(*program_.root, run);
  if (!item) return std::nullopt;
  return json::value(*item, json::storage_ptr{});
}

assignments::assignments(const json::object& written, const operator_registry& operators,
                         const json::object& externals) {
  for (const auto& member : written)
    members_.emplace_back(member_pointer(member.key()),
                          document_expression{member.value(), operators, externals});
}

std::vector<patch_step> assignments::steps_for(const json::value& document) {
  std::vector<patch_step> steps;
  for (auto& [path, expression] : members_) {
    const bool exists = resolve(document, path) != nullptr;
    if (auto value = expression.value_for(document))
      steps.push_back({.verb = exists ? patch_verb::replace : patch_verb::add,
                       .path = path,
                       .value = *std::move(value)});
    else if (exists)
      steps.push_back({.verb = patch_verb::remove, .path = path});
  }
  return steps;
}

void require_declared(const json::value& written, const collection_model& table) {
  static const RE2 member{R"("\$it\.([\pL\pN_]+))"};
  const shape known{table.schema()};
  const auto text = to_json(written);
  re2::StringPiece rest{text};
  for (std::string name; RE2::FindAndConsume(&rest, member, &name);)
    if (!known.declares(name) && !known.takes_any_name())
      throw error{errc::unknown_member,
                  fmt::format("{} has no member \"{}\"{} To read one that the schema does not "
                              "declare, write $it['{}']",
                              table.name, name, did_you_mean(name, known.member_names()), name),
                  {.collection = table.name}};
}

pointer member_pointer(std::string_view written) {
  if (!written.starts_with('/')) return {std::string{written}};
  if (auto path = parse_pointer(written)) return *std::move(path);
  throw error{errc::patch_pointer,
              excerpt(json::value(written)) + " is not a JSON Pointer such as \"/total\""};
}

}  // namespace millrace
