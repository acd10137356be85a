#include "engine/query/frame.hpp"

#include <fmt/format.h>

#include "engine/invariant.hpp"

namespace millrace::query {
namespace {

// Copying, comparing and freeing a value all recurse.
constexpr std::size_t max_value_depth = 4 * max_document_depth;

constexpr std::size_t bytes_freed_per_ms = std::size_t{512} << 10;  // For small values.

slot_value external_value(const external& wanted, const json::object* given) {
  if (const auto* value = given != nullptr ? given->if_contains(wanted.name) : nullptr)
    return item::borrow(*value);
  return error{
      errc::query_unbound_variable,
      fmt::format("no clause binds ${0} and no parameter \"{0}\" was passed{1}", wanted.name,
                  wanted.hint.empty() ? "; pass one, or write $$ for a plain $" : wanted.hint)};
}

}  // namespace

frame::frame(const program& compiled, run_options options)
    : limits_{compiled.limits},
      options_{std::move(options)},
      memory_{limits_.memory_bytes},
      steps_left_{limits_.steps.value_or(SIZE_MAX)},
      slots_(compiled.slots) {
  for (const auto& wanted : compiled.externals)
    set(wanted.slot, external_value(wanted, options_.externals));
}

item frame::own(json::value value) {
  if (value.is_number()) return item::copy_number(value);
  builder made{*this, ""};
  made.pay_for(value);
  return made.finish(std::move(value));
}

item frame::own(json::value value, std::size_t bytes) {
  lease cost{memory_};
  cost.add(bytes);
  return {std::move(value), std::move(cost)};
}

item frame::own_text(std::string_view text) {
  lease cost{memory_};
  cost.add(text.size());
  tick(text.size() / 16);
  return {json::value(text), std::move(cost)};
}

item frame::detach(const item& value) {
  return value.is_part() ? own(item{value}.release()) : value;
}

bool frame::each_document(const scan& which, sink out) {
  if (&which == pinned_.first) return out(*pinned_.second);
  return input_source().each_document(which, *this, [&](const item& document) {
    tick(64);  // Fetching and decoding cost far more than a step.
    return out(document);
  });
}

const item& frame::whole(const input& which) {
  auto& known = wholes_[which.collection];
  if (!known) known = input_source().whole(which, *this);
  return known;
}

bool frame::with_document(const scan& which, const item& document, function_ref<bool()> action) {
  const struct restore {
    decltype(pinned_)& place;
    decltype(pinned_) previous;
    ~restore() { place = previous; }
  } guard{pinned_, std::exchange(pinned_, {&which, &document})};
  return action();
}

void frame::poll() {
  work_ = 0;
  if (options_.interrupt) options_.interrupt();
  // A run must free what it holds whether it ends or fails, and that cannot be interrupted.
  if (could_overrun(std::chrono::milliseconds(memory_.used / bytes_freed_per_ms)))
    throw error{errc::timeout,
                fmt::format("the query holds {} MiB and cannot finish by its deadline; keep fewer "
                            "documents in groups and sorts, or allow it more time",
                            memory_.used >> 20)};
}

bool frame::could_overrun(std::chrono::milliseconds work) const {
  constexpr std::chrono::milliseconds grace{20};
  return work > grace && options_.time_left && work - grace > options_.time_left();
}

void frame::refuse_step(const node& at) {
  steps_left_ = 0;
  fail(errc::query_limit,
       fmt::format("the query takes more than its {} steps; filter earlier, or raise the limit",
                   limits_.steps.value_or(SIZE_MAX)),
       at.doc_path);
}

source& frame::input_source() const {
  INVARIANT(options_.input != nullptr);
  return *options_.input;
}

void text_builder::refuse() {
  fail(errc::query_limit,
       fmt::format("a string may hold at most {} MiB; return its parts", max_document_bytes >> 20),
       "");
}

json::value builder::adopt(item child, std::string_view name) {
  cost_.add(sizeof(json::value) + name.size());
  pay_for(*child, 1);
  return std::move(child).release();
}

void builder::pay_for(const json::value& value, std::size_t depth) {
  if (depth > max_value_depth)
    fail(errc::query_too_large,
         fmt::format("a value may nest at most {} levels deep; build a flat one", max_value_depth),
         doc_path_);
  const auto text = value.is_string() ? value.get_string().size() : 0;
  run_.tick(1 + text / 16);
  cost_.add(sizeof(json::value) + text);
  if (const auto* elements = value.if_array()) {
    for (const auto& element : *elements) pay_for(element, depth + 1);
  } else if (const auto* members = value.if_object()) {
    for (const auto& member : *members) {
      cost_.add(2 * sizeof(json::value) + member.key().size());
      pay_for(member.value(), depth + 1);
    }
  }
}

}  // namespace millrace::query
