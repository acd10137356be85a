#include "app/server/caller.hpp"

#include <algorithm>

#include "engine/json/writer.hpp"
#include "engine/overloaded.hpp"
#include "millrace/error.hpp"

namespace millrace::server {
namespace {

bool lists(const std::optional<std::vector<std::string>>& names, std::string_view name) {
  return names && std::ranges::find(*names, name) != names->end();
}

[[noreturn]] void forbid(std::string_view action, std::string_view name) {
  throw error{errc::forbidden,
              "this token may not " + std::string{action} + ' ' + excerpt(json::value(name))};
}

}  // namespace

caller::caller(std::string id, grant granted, bool is_end_user)
    : id_{std::move(id)},
      granted_{std::move(granted)},
      restricted_{is_end_user || !granted_.profile.predicates.empty() ||
                  granted_.profile.collections || granted_.write_predicates || granted_.jobs ||
                  granted_.enqueue} {
  if (!restricted_) return;
  auto& open = granted_.profile.collections;
  if (!open) open.emplace();
  for (const auto& entry : granted_.profile.predicates)
    if (!lists(open, entry.first)) open->push_back(entry.first);
}

std::optional<profile> caller::reading(const json::object& variables) const {
  if (is_admin()) return std::nullopt;
  auto bounds = granted_.profile;
  // The caller's own variables are only values, so they are allowed unless the profile names some.
  if (bounds.externals.empty())
    for (const auto& variable : variables) bounds.externals.emplace_back(variable.key());
  return bounds;
}

apply_options caller::writing(std::span<const operation> operations) const {
  require(access_level::write);
  if (!restricted_) return {};
  const overloaded check{[&](const op::enqueue& job) { require_enqueue(job); },
                         [&](const auto& write) {
                           if (!may_write(write.in)) forbid("write to", write.in);
                         }};
  for (const auto& one : operations) std::visit(check, one);
  apply_options bounds{.profile = granted_.profile};
  if (granted_.write_predicates)
    for (const auto& [name, test] : *granted_.write_predicates)
      if (!test.is_bool()) bounds.write_predicates.emplace(name, test);
  // A write to an entity can reach a join table too, which no operation names.
  for (const auto& name : *granted_.profile.collections)
    if (!may_write(name)) bounds.write_predicates[name] = false;
  return bounds;
}

bool caller::may_write(const std::string& name) const {
  if (const auto& tests = granted_.write_predicates)
    return may_read(name) && tests->contains(name) && tests->at(name) != false;
  const auto& tests = granted_.profile.predicates;
  return tests.empty() ? may_read(name) : tests.contains(name);
}

void caller::require_enqueue(const op::enqueue& job) const {
  const bool works = may_work(job.kind);
  if (!works && !lists(granted_.enqueue, job.kind)) forbid("enqueue", job.kind);
  // These reach other jobs, which may be other callers'.
  if (!job.after.empty()) forbid("use", "after");
  if (!works && job.unique) forbid("use", "unique");
  if (!works && job.key) forbid("use", "key");
  if (!works && job.priority != 0) forbid("use", "priority");
  if (!works && job.max_attempts) forbid("use", "maxAttempts");
  for (const auto& parent : job.needs) require_enqueue(parent);
}

bool caller::may_read(std::string_view name) const {
  return !restricted_ || lists(granted_.profile.collections, name);
}

bool caller::may_work(std::string_view kind) const {
  return !restricted_ || lists(granted_.jobs, kind);
}

void caller::require(access_level least) const {
  if (granted_.access < least)
    throw error{errc::forbidden, least == access_level::admin ? "this needs an admin token"
                                                              : "this token may only read"};
}

void caller::require_unrestricted() const {
  if (restricted_) throw error{errc::forbidden, "this is closed to a restricted token"};
}

void caller::require_readable(std::string_view name) const {
  if (!may_read(name)) forbid("read", name);
}

void caller::require_kind(std::string_view kind) const {
  if (!may_work(kind)) forbid("handle jobs of the kind", kind);
}

}  // namespace millrace::server
