#include "actors/consumers/consumer_set.hpp"

#include <fmt/format.h>

#include "engine/query/planner/predicates.hpp"

namespace millrace {

consumer_table find_unbound(const catalog_snapshot& pinned, sqlite::connection& db,
                            std::string_view name) {
  consumer_table table{db, name};
  const auto& predicates = pinned.queries.predicates();
  const auto& from = table.defined().from;
  const auto may_be_bound = [&](const std::string& source) {
    const auto* read = pinned.tables.find(source);
    return read == nullptr || predicates.binds(source) ||
           std::ranges::any_of(read->model().made_from.value_or(std::vector{source}),
                               [&](const auto& name) { return predicates.binds(name); });
  };
  if (!predicates.empty() && (from.empty() || std::ranges::any_of(from, may_be_bound)))
    throw error{errc::profile_refused,
                fmt::format("the consumer \"{}\" gets changes that the profile may hide; subscribe "
                            "instead, or open the store without predicates",
                            name)};
  return table;
}

consumer_set::consumer_set(consumer_services services, const options& settings)
    : services_{services},
      declared_{settings.consumers},
      retention_{settings.retention},
      pool_{services.group, "consumer handler"} {}

std::shared_ptr<consumer_run> consumer_set::start(const pinned_catalog& catalog,
                                                  const std::string& name, batch_handler handler,
                                                  consume_options settings,
                                                  std::shared_ptr<manual_drive> drive) {
  if (services_.writes.read_only())
    throw error{errc::bad_option, "a read-only store cannot run a consumer; open it writable"};
  auto table = services_.reads.read(
      [&](sqlite::connection& db) { return find_unbound(*catalog, db, name); });
  if (declared_.contains(name) && !table.matches(declared_.at(name)))
    throw error{errc::superseded,
                fmt::format("the file holds a different definition of the consumer \"{}\"; reopen "
                            "with that one or without any, or run `millrace migrate` to go back to "
                            "this one",
                            name)};
  auto run =
      std::make_shared<consumer_run>(services_, pool_, catalog, std::move(table),
                                     std::move(handler), std::move(settings), std::move(drive));

  std::unique_lock lock{mutex_};
  auto& place = running_[name];
  if (place && !place->is_stopping())
    throw error{errc::bad_option, fmt::format("this store is already running \"{}\"", name)};
  const auto earlier = std::exchange(place, run);
  lock.unlock();
  try {
    if (earlier) earlier->stop();
    run->start();
  } catch (...) {
    run->stop();
    throw;
  }
  return run;
}

void consumer_set::refresh(const std::string& name) {
  std::unique_lock lock{mutex_};
  const auto run = running_.contains(name) ? running_.at(name) : nullptr;
  lock.unlock();
  if (run) run->reload_shards();
}

void consumer_set::ask_all_to_stop() {
  std::unique_lock lock{mutex_};
  const auto all = running_;
  lock.unlock();
  for (const auto& [name, run] : all) run->ask_to_stop();
}

void consumer_set::stop_all() {
  std::unique_lock lock{mutex_};
  const auto all = std::exchange(running_, {});
  lock.unlock();
  for (const auto& [name, run] : all) run->ask_to_stop();
  for (const auto& [name, run] : all) run->stop();
}

consumer_status consumer_set::status(sqlite::connection& db, std::string_view name) const {
  return consumer_table{db, name}.status(db, retention_, services_.group.host().now());
}

std::vector<std::string> consumer_set::warnings() const {
  return services_.reads.read_snapshot([&](sqlite::connection& db) {
    return consumer_warnings(db, retention_, services_.group.host().now());
  });
}

}  // namespace millrace
