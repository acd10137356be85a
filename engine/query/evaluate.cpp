#include "engine/query/evaluate.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "engine/json/number.hpp"
#include "engine/json/writer.hpp"
#include "engine/query/operators/operator.hpp"
#include "engine/query/path.hpp"
#include "engine/query/phrase.hpp"

namespace millrace::query {
namespace {

const slot_value& read(const variable& used, const node& at, const frame& run) {
  const auto& held = run.get(used.slot);
  if (const auto* failure = std::get_if<error>(&held); failure && !failure->details().doc_path) {
    auto details = failure->details();
    details.doc_path = at.doc_path;
    throw error{failure->code(), failure->reason(), std::move(details)};
  }
  return held;
}

item build(const array_of& array, const node& at, frame& run) {
  builder made{run, at.doc_path};
  json::array elements;
  for (const auto& element : array.elements) {
    if (element->count == cardinality::many) {
      each(*element, run, [&](const item& next) {
        elements.push_back(made.adopt(next));
        return true;
      });
    } else if (auto only = single(*element, run)) {
      elements.push_back(made.adopt(std::move(only)));
    }
  }
  return made.finish(std::move(elements));
}

item build(const object_of& object, const node& at, frame& run) {
  builder made{run, at.doc_path};
  json::object members(object.members.size());
  for (const auto& [name, value] : object.members)
    if (auto only = single(*value, run))
      members.insert_or_assign(name, made.adopt(std::move(only), name));
  return made.finish(std::move(members));
}

// Whether the node's one item, if any, can be had without a sink.
bool is_direct(const node& what, const frame& run) {
  if (const auto* used = what.as<variable>())
    return std::holds_alternative<item>(run.get(used->slot));
  if (const auto* steps = what.as<path>()) return steps->singular && is_direct(*steps->root, run);
  if (const auto* applied = what.as<call>()) return applied->op->stream == nullptr;
  return what.as<scan>() == nullptr && what.as<phrase>() == nullptr;
}

item direct(const node& what, frame& run) {
  run.step(what);
  if (const auto* steps = what.as<path>()) {
    const auto root = direct(*steps->root, run);
    return root ? select_one(*steps, root) : item{};
  }
  if (const auto* used = what.as<variable>()) return std::get<item>(run.get(used->slot));
  if (const auto* constant = what.as<literal>()) return item::borrow(constant->value);
  if (const auto* applied = what.as<call>()) return applied->op->value({what, *applied, run});
  if (const auto* object = what.as<object_of>()) return build(*object, what, run);
  if (const auto* array = what.as<array_of>()) return build(*array, what, run);
  return run.whole(*what.as<input>());
}

}  // namespace

bool run_program(const program& compiled, frame& run, sink out) {
  const auto most = run.limits().result_items.value_or(SIZE_MAX);
  std::size_t count = 0;
  return each(*compiled.root, run, [&](const item& next) {
    if (count++ == most)
      fail(errc::query_limit,
           fmt::format("the query has more than {} results; take a window with $subsequence", most),
           "");
    return out(next);
  });
}

json::array results_of(const program& compiled, run_options options) {
  frame run{compiled, std::move(options)};
  builder made{run, ""};
  json::array results;
  run_program(compiled, run, [&](const item& next) {
    made.pay_for(*next);
    results.push_back(*next);
    return true;
  });
  return results;
}

bool each(const node& what, frame& run, sink out) {
  return each_of_first(what, SIZE_MAX, run, out);
}

bool each_of_first(const node& what, std::size_t wanted, frame& run, sink out) {
  if (is_direct(what, run)) {
    const auto only = direct(what, run);
    return !only || out(only);
  }
  run.step(what);
  if (const auto* used = what.as<variable>()) return each_held(read(*used, what, run), run, out);
  if (const auto* applied = what.as<call>()) return applied->op->stream({what, *applied, run}, out);
  if (const auto* documents = what.as<scan>()) return run.each_document(*documents, out);
  if (const auto* steps = what.as<path>())
    return each(*steps->root, run,
                [&](const item& root) { return select_each(*steps, root, run, out); });
  return run_phrase(what, wanted, run, out);
}

first_item first_of(const node& what, frame& run) {
  if (is_direct(what, run)) return {direct(what, run)};
  first_item found;
  each_of_first(what, 2, run, [&](const item& next) {
    found.more = static_cast<bool>(found.value);
    if (!found.more) found.value = next;
    return !found.more;
  });
  return found;
}

item single(const node& what, frame& run) {
  if (is_direct(what, run)) return direct(what, run);
  auto [value, more] = first_of(what, run);
  if (more)
    fail(errc::query_type,
         fmt::format("one value is needed here, but there are several; gather them with [{0}], or "
                     "take the first with {{\"$head\": {0}}}",
                     spelling(what)),
         what.doc_path);
  return std::move(value);
}

bool exists(const node& what, frame& run) {
  return !each_of_first(what, 1, run, [](const item&) { return false; });
}

bool truth(const node& what, frame& run) {
  const auto [value, more] = first_of(what, run);
  if (more)
    fail(errc::query_not_boolean,
         fmt::format("several values are neither true nor false; test {{\"$exists\": {}}}, or use "
                     "$some or $every",
                     spelling(what)),
         what.doc_path);
  if (!value) return false;
  if (value->is_bool()) return value->get_bool();
  if (value->is_number()) return exact_value(*value) < 0 || exact_value(*value) > 0;
  return value->is_string() ? !value->get_string().empty() : !value->is_null();
}

sequence collect(const node& what, frame& run) {
  sequence items{run.memory()};
  each(what, run, [&](const item& next) {
    items.push_back(next);
    return true;
  });
  return items;
}

slot_value bound_value(const node& what, frame& run) {
  if (what.count != cardinality::many || is_direct(what, run)) return single(what, run);
  auto items = collect(what, run);
  if (items.size() > 1) return std::make_shared<const sequence>(std::move(items));
  return items.size() == 0 ? item{} : *items.begin();
}

bool each_held(const slot_value& held, frame& run, sink out) {
  if (const auto* only = std::get_if<item>(&held)) return !*only || out(*only);
  if (const auto* failure = std::get_if<error>(&held)) throw *failure;
  return std::ranges::all_of(*std::get<std::shared_ptr<const sequence>>(held),
                             [&](const item& next) {
                               run.tick();
                               return out(next);
                             });
}

bool is_data_error(const error& failure) {
  return failure.id().starts_with("JQ2") && failure.code() != errc::query_limit;
}

std::string spelling(const node& what) {
  if (const auto* used = what.as<variable>(); used != nullptr && !used->name.empty())
    return excerpt(json::value("$" + used->name));
  if (const auto* steps = what.as<path>(); steps != nullptr && !steps->text.empty())
    return excerpt(json::value(steps->text));
  return "X";
}

}  // namespace millrace::query
