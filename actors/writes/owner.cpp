#include "actors/writes/owner.hpp"

#include <spdlog/logger.h>

namespace millrace {
namespace {

// Bounds how long the first caller in a group waits for the last.
constexpr std::size_t max_group = 1024;
// Once a commit has run this long, named callers wait for the next.
constexpr std::chrono::milliseconds turn_time{50};

bool is_shortage(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const error& known) {
    const auto& cause = known.details().cause;
    return cause == "SQLITE_FULL" || cause == "SQLITE_IOERR" || cause == "SQLITE_NOMEM";
  } catch (const std::bad_alloc&) {
    return true;
  } catch (...) {
    return false;
  }
}

}  // namespace

owner::owner(actor_group& group, const continuation_pool& continuations, database_file& file,
             const table_set& model, const planner::predicate_set& predicates,
             std::int64_t migrations, const options& settings)
    : host_{group.host()},
      logger_{group.logger()},
      continuations_{continuations},
      file_{file},
      read_only_{file.read_only()},
      writer_{file, model, host_},
      trimmer_{settings.retention},
      stall_{std::make_shared<pending_stall>(host_)},
      queue_{group,
             {settings.max_pending_writes, settings.max_pending_bytes, settings.queue_timeout},
             group.spawn_worker("owner", [this] { serve(); }).wake} {
  writer_.restrict_to(predicates);
  writer_.opened_after(migrations);
  if (file.uses_wal() && !read_only_) checkpointer_.emplace(group, file.writer(), file.reopen());
}

void owner::warn_of_consumers(sqlite::connection& db) {
  for (const auto& warning : trimmer_.new_warnings(db, host_.now())) logger_.warn("{}", warning);
}

void owner::serve() {
  write_group group;
  queue_.take(group, max_group);
  if (!group.empty() && group.front()->is_callback())
    serve_callback(*group.front());
  else if (!group.empty() && group.front()->ignores_migration())
    serve_despite_migration(*group.front());
  else
    commit_group(group);
  queue_.return_permits(group);
  release();
  // Destroying a request can run a user's code too, in the destructor of its callback.
  const task_flag::scope inside{continuations_.committing()};
  group.clear();
}

void owner::serve_callback(write_request& request) {
  try {
    run_alone([&] { request.run(writer_); });
  } catch (...) {
    return request.fail(std::current_exception());
  }
  request.succeed(writer_.committed_head());
}

// The writer refuses to begin in a migrated file, and must go on refusing every other request.
void owner::serve_despite_migration(write_request& request) {
  try {
    const on_exit undo_if_open{[&] { writer_.rollback(); }};
    file_.begin_write();
    request.run(writer_);
    file_.commit_write();
  } catch (...) {
    return request.fail(std::current_exception());
  }
  request.succeed(writer_.committed_head());
}

void owner::submit_blocking(std::unique_ptr<write_request> request) {
  if (!queue_.try_take()) return submit(std::move(request));
  write_group group;
  group.push_back(std::move(request));
  commit_group(group);
  group.erase(group.begin());  // It took no permit.
  if (!group.empty()) queue_.return_permits(group);
  release();
}

void owner::commit_group(write_group& group) {
  struct outcome {
    log_position position;
    std::exception_ptr failure;
  };
  const task_flag::scope inside{continuations_.committing()};
  lease_wait holding{stall_};
  std::vector<outcome> outcomes;
  std::exception_ptr shared_failure;
  try {
    const bool is_large = !group.empty() && group.front()->is_large();
    writer_.begin(is_large ? commit_size::any : commit_size::small);
    const auto turn_end = host_.steady_now() + turn_time;
    if (is_large) {
      writer_.alone([&] { group.front()->run_alone(writer_); });
      outcomes.push_back({writer_.end_transaction(), nullptr});
    }
    for (std::size_t next = outcomes.size(); next < group.size(); ++next) {
      if (next > 0 && !group[next]->caller().empty() && host_.steady_now() > turn_end) {
        queue_.put_back(group, next);
        break;
      }
      try {
        group[next]->run(writer_);
        outcomes.push_back({writer_.end_transaction(), nullptr});
      } catch (...) {
        writer_.require_open(std::current_exception());
        outcomes.push_back({0, std::current_exception()});
      }
      // Those who arrived meanwhile share the commit too, but nobody is waited for.
      if (next + 1 == group.size()) queue_.take(group, max_group - group.size());
    }
    holding.extend_leases(writer_);
    commit();
  } catch (...) {
    writer_.rollback();
    shared_failure = std::current_exception();
    if (is_shortage(shared_failure)) had_shortage_ = true;
  }
  queue_.end_turns(group);
  // A failed commit is reported in place of a caller's own error, which may have been caused by a
  // write that is now undone.
  for (std::size_t i = 0; i < group.size(); ++i) {
    if (const auto& failure = shared_failure ? shared_failure : outcomes[i].failure)
      group[i]->fail(failure);
    else
      group[i]->succeed(outcomes[i].position);
  }
}

void owner::transaction(const std::function<void()>& body) {
  if (in_transaction()) return writer_.atomically(body);
  queue_.borrow();
  const on_exit give_back{[&] { release(); }};
  run_alone(body);
}

void owner::run_alone(const std::function<void()>& body) {
  const on_exit undo_if_open{[&] { writer_.rollback(); }};
  const task_flag::scope inside{transaction_};
  writer_.begin();
  lease_wait holding{stall_};
  writer_.alone(body);
  holding.extend_leases(writer_);
  writer_.end_transaction();
  commit();
}

void owner::join(write_request& request) {
  try {
    request.run(writer_);
  } catch (...) {
    return request.fail(std::current_exception());
  }
  request.succeed(writer_.position());
}

void owner::commit() {
  for (const auto& warning : trimmer_.trim_if_due(writer_)) logger_.warn("{}", warning);
  const auto result = writer_.commit();
  if (result.last_chunk) last_logged_ = result.head;
  host_.committed(result.last_chunk.get());
  for (const auto& listener : listeners_) listener(result);
}

void owner::release() {
  if (checkpointer_) checkpointer_->after_commit();
  queue_.release();
}

void owner::close() {
  queue_.drain();
  if (checkpointer_) checkpointer_->close();
  writer_.detach();
}

}  // namespace millrace
