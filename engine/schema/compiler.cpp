#include "engine/schema/compiler.hpp"

#include <set>

#include <fmt/format.h>
#include <re2/re2.h>

#include "engine/json/pointer.hpp"
#include "engine/json/writer.hpp"
#include "engine/schema/uri.hpp"
#include "millrace/error.hpp"

namespace millrace::schema {
namespace {

/// The URI of a document that gives itself none.
constexpr auto default_base_uri = "millrace://schema/";

draft parse_draft(const keyword& key) {
  if (RE2::FullMatch(key.text(), R"(https?://json-schema\.org/draft-07/schema#?)"))
    return draft::seven;
  if (RE2::FullMatch(key.text(), R"(https?://json-schema\.org/draft/2020-12/schema#?)"))
    return draft::twenty_twenty;
  key.refuse(fmt::format("names an unsupported draft or vocabulary, {}: use draft 7 or 2020-12",
                         excerpt(key.value)));
}

/// Whether draft 7 lacks the keyword, and so ignores it.
bool is_after_draft_7(std::string_view name) {
  static const std::set<std::string_view> names{
      "$anchor",     "$defs",         "$dynamicAnchor",    "$dynamicRef",
      "maxContains", "minContains",   "dependentRequired", "dependentSchemas",
      "prefixItems", "$recursiveRef", "unevaluatedItems",  "unevaluatedProperties"};
  return names.contains(name);
}

void refuse_unsupported(const keyword& key) {
  if (key.name == "$dynamicRef" || key.name == "$recursiveRef")
    key.refuse("is not supported: use \"$ref\"");
  if (key.name == "unevaluatedItems") key.refuse("is not supported: use \"items\"");
  if (key.name == "unevaluatedProperties")
    key.refuse("is not supported: use \"additionalProperties\"");
}

}  // namespace

node compiler::compile_document(const json::value& document) {
  try {
    to_document_json(document);  // Bounds the recursion below, and rules out NaN and bad UTF-8.
  } catch (const error& failure) {
    throw error{errc::bad_model, failure.reason(), {.doc_path = ""}};
  }
  named_.emplace(default_base_uri, &document);
  const auto& root = compile(document, {.base_uri = default_base_uri}, "", "false");
  // References wait until every identifier is known. Following one may add more.
  for (; !references_.empty(); references_.pop_front()) {
    const auto& reference = references_.front();
    reference.add([schema = reference.in_place(find_target(reference))](const instance& at) {
      return at.check_shared(schema);
    });
  }
  refuse_cycles();
  return root.compiled;
}

scope& compiler::compile(const json::value& schema, const scope& outer, const std::string& path,
                         const std::string& applied_by) {
  if (const auto known = scopes_.find(&schema); known != scopes_.end()) return known->second;
  auto& here = scopes_[&schema] = {target_.add_node(), path, outer.base_uri, outer.dialect};
  if (schema.is_object()) {
    compile_keywords(schema, here);
  } else if (!schema.is_bool()) {
    throw error{errc::bad_model,
                fmt::format("a schema must be an object or a boolean, but is {}", excerpt(schema)),
                {.doc_path = path}};
  } else if (!schema.get_bool()) {
    target_.add_check(here.compiled, [applied_by](const instance& at) {
      return at.fail(applied_by, [] { return "is not allowed"; });
    });
  }
  return here;
}

void compiler::compile_keywords(const json::value& schema, scope& here) {
  const keyword whole{*this, here, schema.get_object(), {}, schema};
  if (const auto stated = whole.sibling("$schema")) here.dialect = parse_draft(*stated);
  const bool only_reference = here.dialect == draft::seven && whole.sibling("$ref");
  if (const auto id = whole.sibling("$id"); id && !only_reference) identify(*id, schema);

  for (const auto& member : schema.get_object()) {
    const auto key = *whole.sibling(member.key());
    if (here.dialect == draft::seven && is_after_draft_7(key.name)) continue;
    if (key.name == "$ref") {
      references_.push_back(key);
    } else if (key.name == "$defs" || key.name == "definitions") {
      for (const auto& definition : key.object()) key.subschema(definition.key());
    } else if (key.name == "$anchor" || key.name == "$dynamicAnchor") {
      name(key, fmt::format("{}#{}", here.base_uri, key.text()), schema);
    } else if (!only_reference) {
      refuse_unsupported(key);
      compile_assertion(key);
      compile_applicator(key);
    }
  }
}

void compiler::identify(const keyword& id, const json::value& schema) {
  const auto [resource, fragment] = resolve_uri(id.within.base_uri, id.text());
  if (fragment.empty() || resource != id.within.base_uri) name(id, resource, schema);
  id.within.base_uri = resource;
  if (fragment.empty()) return;
  if (id.within.dialect == draft::twenty_twenty)
    id.refuse("cannot have a fragment in 2020-12: use \"$anchor\"");
  // Generators often repeat a schema's own pointer here, which names nothing new.
  if (!fragment.starts_with('/')) name(id, resource + '#' + fragment, schema);
}

void compiler::name(const keyword& key, const std::string& uri, const json::value& schema) {
  if (named_.emplace(uri, &schema).first->second != &schema)
    key.refuse(fmt::format("must be unique, but {} names another schema", excerpt(key.value)));
}

scope& compiler::find_target(const keyword& reference) {
  const auto [resource, fragment] = resolve_uri(reference.within.base_uri, reference.text());
  if (!named_.contains(resource))
    reference.refuse(fmt::format("is a remote reference, {}: copy that schema into \"$defs\"",
                                 excerpt(reference.value)));
  const auto tokens = parse_pointer(fragment);
  const auto start = named_.find(tokens ? resource : resource + '#' + fragment);
  if (start == named_.end() || (tokens && resolve(*start->second, *tokens) == nullptr))
    reference.refuse(fmt::format("leads nowhere: the schema has no {}", excerpt(reference.value)));

  // The target may lie under an unknown keyword. It then inherits from the nearest schema.
  const auto* value = start->second;
  const auto* nearest = &scopes_.at(value);
  auto path = nearest->path;
  for (const auto& token : tokens.value_or(pointer{})) {
    value = resolve(*value, {&token, 1});
    path = child_pointer(path, token);
    if (const auto known = scopes_.find(value); known != scopes_.end()) nearest = &known->second;
  }
  return compile(*value, *nearest, path, reference.name);
}

// A depth-first search with its own stack, because a chain of references may be very long.
void compiler::refuse_cycles() const {
  std::map<const scope*, std::size_t> edges_followed;
  std::set<const scope*> open;
  for (const auto& [value, start] : scopes_) {
    for (std::vector trail{&start}; !trail.empty();) {
      const auto* here = trail.back();
      if (auto& followed = edges_followed[here]; followed < here->same_value.size()) {
        open.insert(here);
        trail.push_back(here->same_value[followed++]);
        if (open.contains(trail.back()))
          throw error{errc::bad_model,
                      "\"$ref\" loops back to this schema without entering a member or an item",
                      {.doc_path = trail.back()->path}};
      } else {
        open.erase(here);
        trail.pop_back();
      }
    }
  }
}

}  // namespace millrace::schema

namespace millrace {

schema_compiler json_schema(json_schema_options options) {
  return [options](const json::value& document) -> validator {
    const auto program = std::make_shared<schema::program>();
    const auto* root = schema::compiler{*program, options}.compile_document(document);
    return [program, root](const json::value& value) { return program->run(root, value); };
  };
}

}  // namespace millrace
