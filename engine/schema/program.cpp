#include "engine/schema/program.hpp"

#include <algorithm>
#include <map>

#define VALIJSON_USE_EXCEPTIONS 1
#include <fmt/format.h>
#include <valijson/adapters/boost_json_adapter.hpp>
#include <valijson/schema.hpp>
#include <valijson/validation_visitor.hpp>

#include "engine/invariant.hpp"
#include "engine/json/pointer.hpp"
#include "engine/text.hpp"
#include "millrace/error.hpp"

namespace millrace::schema {
namespace {

namespace constraints = valijson::constraints;

constexpr std::size_t max_findings = 20;
constexpr std::size_t max_nesting = 8 * max_document_depth;
constexpr std::size_t steps_worth_remembering = 256;

/// Carries an instance through valijson to our checks.
struct adapter : valijson::adapters::BoostJsonAdapter {
  explicit adapter(const instance& target) : BoostJsonAdapter(target.value()), at{&target} {}

  /// valijson's own constraints on items and members need this to compile. We add none of them.
  adapter(const BoostJsonAdapter& other) : BoostJsonAdapter(other) { INVARIANT(at != nullptr); }

  const instance* at = nullptr;
};

class check_constraint final : public constraints::PolyConstraint {
public:
  explicit check_constraint(check test) : test_{std::move(test)} {}

  bool validate(const valijson::adapters::Adapter& target, const std::vector<std::string>&,
                valijson::ValidationResults*) const override {
    return test_(*static_cast<const adapter&>(target).at);
  }

private:
  Constraint* cloneInto(void* place) const override { return new (place) check_constraint{*this}; }
  std::size_t sizeOf() const override { return sizeof(check_constraint); }

  check test_;
};

}  // namespace

struct instance::walk {
  std::size_t nesting = 0;
  std::size_t steps = 0;
  std::map<std::pair<node, const json::value*>, bool> verdicts;
  std::unordered_map<std::string, std::regex> regexes;  // valijson asks for it; it stays empty.
};

bool instance::check(node schema) const {
  if (++walk_->nesting > max_nesting)
    throw error{errc::limit_exceeded,
                fmt::format("validation nests over {} schemas deep: flatten the document or the "
                            "schema's references",
                            max_nesting)};
  ++walk_->steps;
  // Not valijson::Validator, which allocates a context that every combinator then copies.
  valijson::ValidationVisitor<adapter> visitor{adapter{*this}, {}, true, nullptr, walk_->regexes};
  valijson::Subschema::ApplyFunction visit = [&](const constraints::Constraint& constraint) {
    return constraint.accept(visitor);
  };
  const bool go_on = schema->applyStrict(visit);
  --walk_->nesting;
  return go_on;
}

instance instance::child(const json::value& value) const {
  auto inner = *this;
  inner.value_ = &value;
  inner.parent_ = this;
  return inner;
}

bool instance::check_item(std::size_t index, node schema) const {
  return child(value_->get_array()[index]).check(schema);
}

bool instance::check_member(const json::key_value_pair& member, node schema) const {
  return child(member.value()).check(schema);
}

bool instance::check_shared(node schema) const {
  const std::pair key{schema, value_};
  const auto known = walk_->verdicts.find(key);
  const auto steps_before = walk_->steps;
  const bool valid = known != walk_->verdicts.end() ? known->second : matches(*value_, schema);
  if (walk_->steps - steps_before >= steps_worth_remembering) walk_->verdicts.emplace(key, valid);
  return valid || (findings_ != nullptr && check(schema));
}

bool instance::matches(const json::value& value, node schema) const {
  return instance{value, *walk_}.check(schema);
}

bool instance::name_matches(std::string_view name, node schema) const {
  // Results are cached by a value's address, which the next name will reuse. So each gets its own
  // cache.
  walk apart{.nesting = walk_->nesting};
  const json::value text = json::string_view{name};
  const bool valid = instance{text, apart}.check(schema);
  walk_->steps += apart.steps;
  return valid;
}

bool instance::report(std::string_view keyword, std::string_view message) const {
  findings_->push_back(
      json::object{{"path", valid_utf8(path())}, {"keyword", keyword}, {"message", message}});
  return findings_->size() < max_findings;
}

// Worked out from addresses, so that a valid document pays nothing for paths.
std::string instance::path() const {
  if (parent_ == nullptr) return {};
  if (const auto* items = parent_->value_->if_array())
    return child_pointer(parent_->path(), std::to_string(value_ - items->data()));
  const auto* member = std::ranges::find(parent_->value_->get_object(), value_,
                                         [](const auto& each) { return &each.value(); });
  return child_pointer(parent_->path(), member->key());
}

program::program() : graph_{std::make_unique<valijson::Schema>()} {}
program::~program() = default;

node program::add_node() {
  return graph_->createSubschema();
}

void program::add_check(node schema, check test) {
  graph_->addConstraintToSubschema(check_constraint{std::move(test)}, schema);
}

node program::holding(const auto& constraint) {
  const auto* schema = add_node();
  graph_->addConstraintToSubschema(constraint, schema);
  return schema;
}

// valijson descends into operands by itself. This wrapper makes that count towards the nesting
// limit.
node program::guarded(node schema) {
  return holding(check_constraint{[schema](const instance& at) { return at.check(schema); }});
}

template <class Constraint>
Constraint program::combine(std::span<const node> operands) {
  Constraint constraint;
  for (const auto* operand : operands) constraint.addSubschema(guarded(operand));
  return constraint;
}

void program::add_all_of(node schema, std::span<const node> operands) {
  graph_->addConstraintToSubschema(combine<constraints::AllOfConstraint>(operands), schema);
}

void program::add_conditional(node schema, node condition, std::optional<node> then,
                              std::optional<node> otherwise) {
  constraints::ConditionalConstraint constraint;
  constraint.setIfSubschema(holding(check_constraint{
      [condition](const instance& at) { return at.matches(at.value(), condition); }}));
  if (then) constraint.setThenSubschema(guarded(*then));
  if (otherwise) constraint.setElseSubschema(guarded(*otherwise));
  graph_->addConstraintToSubschema(constraint, schema);
}

node program::any_of(std::span<const node> operands) {
  return holding(combine<constraints::AnyOfConstraint>(operands));
}

node program::one_of(std::span<const node> operands) {
  return holding(combine<constraints::OneOfConstraint>(operands));
}

node program::negation(node operand) {
  constraints::NotConstraint constraint;
  constraint.setSubschema(guarded(operand));
  return holding(constraint);
}

json::array program::run(node root, const json::value& document) {
  instance::walk state;
  instance whole{document, state};
  json::array findings;
  if (!whole.check(root)) {
    whole.findings_ = &findings;
    whole.check(root);
    INVARIANT(!findings.empty());
  }
  return findings;
}

}  // namespace millrace::schema
