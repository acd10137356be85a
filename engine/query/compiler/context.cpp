#include "engine/query/compiler/context.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "engine/json/pointer.hpp"
#include "engine/json/writer.hpp"
#include "engine/query/operators/operator.hpp"
#include "engine/text.hpp"

namespace millrace::query {
namespace {

// Generous guesses, which bound the time to compile as well as the memory.
constexpr std::size_t node_bytes = 2048;
constexpr std::size_t schema_bytes = std::size_t{1} << 20;

std::string nearest(const std::string& name, std::span<const std::string> variables) {
  std::vector<std::string> written;
  for (const auto& each : variables) written.push_back("$" + each);
  return did_you_mean("$" + name, written);
}

}  // namespace

context::context(const compile_options& given) : options{given}, compiled{.limits = given.limits} {}

std::string context::child(const std::string& at, std::string_view name) {
  spend(at.size() + name.size(), at);
  return child_pointer(at, name);
}

std::string context::child(const std::string& at, std::size_t index) {
  return child(at, std::to_string(index));
}

expr context::make(node_form form, const std::string& at) {
  spend(node_bytes + at.size(), at);
  return make_node(std::move(form), at);
}

expr context::apply(const operator_def& op, std::vector<expr> args, const std::string& at) {
  spend(node_bytes + at.size() + op.footprint, at);
  return make_call(op, std::move(args), at);
}

void context::declare(variable bound) {
  declared_.push_back(bound.name);
  in_scope_[declared_.back()].push_back(std::move(bound));
}

variable context::resolve(const std::string& name, const std::string& at) {
  const auto found = in_scope_.find(name);
  if (found != in_scope_.end() && !found->second.empty()) return found->second.back();
  return external_named(name, at);
}

variable context::external_named(const std::string& name, const std::string& at) {
  if (const auto& allowed = options.externals;
      allowed && std::ranges::find(*allowed, name) == allowed->end()) {
    auto known = declared_;
    known.insert(known.end(), allowed->begin(), allowed->end());
    fail(errc::query_unknown_variable,
         fmt::format("${} is neither a variable in scope nor a declared parameter{}", name,
                     known.empty() ? "; bind it with $for or $let" : nearest(name, known)),
         at);
  }
  const auto [entry, added] = externals_.try_emplace(name);
  if (added) {
    entry->second = compiled.new_slot();
    // Any query may get here, so the search for a hint is kept short.
    const auto near = std::span{declared_}.last(std::min<std::size_t>(declared_.size(), 16));
    const bool hinted = compiled.externals.size() < 64;
    compiled.externals.push_back({name, entry->second, hinted ? nearest(name, near) : ""});
  }
  return {entry->second, name, cardinality::one};
}

// A short document can ask for a large tree: long names repeat in every doc_path beneath them.
void context::spend(std::size_t bytes, const std::string& at) {
  constexpr std::size_t most = std::size_t{256} << 20;
  spent_ += bytes;
  if (spent_ > most)
    fail(errc::query_too_deep,
         "the query has too many expressions or patterns; pass long lists as parameters or $const",
         at);
}

context::scope::scope(context& within, const std::string& at, std::optional<std::size_t> deepest)
    : within_{within}, declared_{within.declared_.size()} {
  const auto most = std::min(deepest.value_or(max_height), max_height);
  if (within.depth_ >= most)
    fail(errc::query_too_deep,
         fmt::format("expressions may nest {} deep; name the inner ones with $let", most), at);
  ++within.depth_;
}

context::scope::~scope() {
  --within_.depth_;
  for (auto& names = within_.declared_; names.size() > declared_; names.pop_back())
    within_.in_scope_[names.back()].pop_back();
}

validator compile_schema(context& within, const json::value& schema, const std::string& at) {
  if (!within.options.schemas)
    fail(errc::query_no_validator,
         "$valid, $assert and $as need a schema compiler, and validation is turned off", at);
  within.spend(schema_bytes, at);
  try {
    return within.options.schemas(schema);
  } catch (const std::exception& failure) {
    fail(errc::query_bad_schema, fmt::format("the schema is refused: {}", failure.what()), at);
  }
}

const operator_registry& registry_of(const context& within) {
  static const operator_registry none;
  return within.options.registry != nullptr ? *within.options.registry : none;
}

void malformed(std::string reason, const std::string& at) {
  fail(errc::query_bad_phrase, std::move(reason), at);
}

void allow_only(const json::object& source, std::span<const std::string_view> allowed,
                const std::string& at) {
  for (const auto& member : source)
    if (std::ranges::find(allowed, std::string_view{member.key()}) == allowed.end())
      malformed(fmt::format("{} does not belong here, where the keys are {}",
                            excerpt(json::value(member.key())), fmt::join(allowed, ", ")),
                at);
}

}  // namespace millrace::query
