#include "actors/live/live_set.hpp"

#include <fmt/format.h>

#include "engine/json/writer.hpp"

namespace millrace {

live_set::live_set(const live_services& services, continuation_pool& continuations,
                   std::span<const fetch_hook> after_fetch, live_limits limits)
    : services_{services},
      continuations_{continuations},
      limits_{limits},
      planner_{services.reads, services.views, after_fetch} {}

live_planner::shared_plan live_set::plan(const live_query& query, const live_options& options) {
  return services_.views.with_catalog([&](const pinned_catalog& catalog) {
    return planner_.plan(catalog, query, options.profile);
  });
}

json::object live_set::explain(const live_query& query, const live_options& options) {
  return millrace::explain(*plan(query, options));
}

void live_set::require_captured(const std::vector<live_subscriber::query>& queries) const {
  services_.reads.read_snapshot([&](sqlite::connection& db) {
    const bool installed = catalog{db}.installed();
    for (const auto& query : queries)
      for (const auto& source : query.plan->sources()) {
        const auto& name = source.table->name();
        if (!source.table->model().is_view() &&
            !(installed && catalog{db}.generation(kind::capture, name)))
          throw error{
              errc::live_needs_capture,
              fmt::format("a live query needs the changes of \"{}\"; add it to capture", name),
              {.collection = name}};
      }
  });
}

live_set::membership live_set::watch(const std::vector<live_query>& queries,
                                     const live_options& options) {
  std::vector<live_subscriber::query> planned;
  std::set<std::string_view> ids;
  live_traits needs;
  for (const auto& query : queries) {
    if (!ids.insert(query.id).second)
      throw error{errc::bad_option,
                  "two live queries have the id " + excerpt(json::value(query.id))};
    const auto made = plan(query, options);
    const bool reads_views = !made->view_names().empty();
    needs = {needs.reruns || made->reruns(), needs.reads_views || reads_views};
    planned.push_back(
        {query.id, made, reads_views ? std::make_shared<live_query>(query) : nullptr});
  }
  require_captured(planned);

  const std::lock_guard lock{mutex_};
  if (closed_) throw error{errc::closed, "the store is closing"};
  if (queries_ + queries.size() > limits_.max_queries)
    throw error{errc::too_many_live_queries,
                fmt::format("the store allows {} live queries; cancel some, or raise the limit",
                            limits_.max_queries)};
  membership member{std::make_shared<live_subscriber>(++last_watcher_, std::move(planned), options),
                    actor_for(needs)};
  queries_ += queries.size();
  member.actor.join(member.watcher);
  return member;
}

const live_actor& live_set::actor_for(live_traits needs) {
  auto& actor = actors_.at((needs.reruns ? 1 : 0) + (needs.reads_views ? 2 : 0));
  try {
    return actor ? *actor : actor.emplace(services_, planner_, needs, limits_.max_bytes);
  } catch (const std::system_error& failure) {
    throw error{errc::queue_timeout,
                fmt::format("there is no thread for live queries ({}); try again", failure.what())};
  }
}

void live_set::cancel(const membership& member) {
  member.watcher->mailbox.end({errc::cancelled, "the watcher was cancelled"});
  queries_ -= member.watcher->queries.size();
  member.actor.leave(member.watcher);
}

void live_set::close() {
  std::unique_lock lock{mutex_};
  closed_ = true;  // So no actor can be added.
  lock.unlock();
  for (const auto& actor : actors_) {
    if (!actor) continue;
    const auto done = continuations_.make_promise<void>();
    actor->close(done);
    done->wait();
  }
}

}  // namespace millrace
