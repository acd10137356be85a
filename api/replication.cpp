#include "millrace/replication.hpp"

#include <fmt/format.h>

#include "actors/store_parts.hpp"
#include "api/restrictions.hpp"
#include "cdc/delivery/consumer_table.hpp"
#include "cdc/replication/packer.hpp"
#include "cdc/replication/unpacker.hpp"
#include "engine/json/writer.hpp"
#include "engine/storage/times.hpp"
#include "engine/text.hpp"

namespace millrace {
namespace {

using std::chrono::milliseconds;

// Closing the store wakes no waiting outbox, so it checks this often.
constexpr milliseconds close_poll{1000};

template <class Read>
auto in_snapshot(store_parts& store, const Read& action) {
  const auto call = store.calls.enter_between_transactions("an outbox or an inbox");
  return store.reads.read_snapshot([&](sqlite::connection& db) {
    store.reads.require_unmigrated(db);
    return action(db);
  });
}

template <class Write>
void in_transaction(store_parts& store, const Write& action) {
  const auto call = store.calls.enter_between_transactions("an inbox");
  store.calls.require_may_block();
  store.writes.transaction([&] { action(store.writes.held()); });
}

std::vector<std::string> names_to_send(store_parts& store, const std::string& consumer) {
  auto names =
      in_snapshot(store, [&](auto& db) { return consumer_table{db, consumer}.defined().from; });
  return names.empty() ? store.model.names() : names;
}

}  // namespace

// Lets a caller's thread wait for the log to pass a position, or for any commit at all.
class commit_waiter {
public:
  commit_waiter(actor_host& host, log_feed& feed, notifier& commits)
      : host_{host}, feed_{feed}, commits_{commits} {}

  void wait(std::optional<log_position> after, std::chrono::nanoseconds patience) {
    const auto wake = [shared = shared_](const auto&...) {
      const std::lock_guard lock{shared->mutex};
      shared->woken = true;
      shared->signal.notify_one();
    };
    const on_exit stop_listening{[&] { feed_.forget(reader_); }};
    if (after) {
      any_commit_ = nullptr;
      feed_.request(reader_, *after, wake);
    } else if (!any_commit_) {
      any_commit_ = commits_.listen(topic::any_commit, wake);
    }
    std::unique_lock lock{shared_->mutex};
    host_.wait_for(lock, shared_->signal, patience, [&] { return shared_->woken; });
    shared_->woken = false;
  }

private:
  struct wakeup {
    std::mutex mutex;
    std::condition_variable signal;
    bool woken = false;
  };

  actor_host& host_;
  log_feed& feed_;
  notifier& commits_;
  log_feed::reader_id reader_ = feed_.new_reader();
  notifier::listener any_commit_;
  std::shared_ptr<wakeup> shared_ = std::make_shared<wakeup>();
};

struct outbox::impl {
  std::shared_ptr<store_parts> store;
  millrace::consumer holder;
  pinned_catalog catalog;
  replica::packer packer;
  commit_waiter commits{*store->host, store->feed, store->commits};
  std::optional<replica::shipment> open;
  std::uint64_t part = 0;
  bool must_beat = false;

  bool pack(std::size_t enough, bool forced) {
    open = in_snapshot(*store, [&](auto& db) { return packer.pack(db, enough, forced); });
    if (!open) return false;
    open->lines.rewind();
    part = 0;
    must_beat = false;
    return true;
  }

  // If only other collections have changed by the deadline, this packs an empty shipment, so that
  // the checkpoint can pass those changes.
  bool pack_within(std::size_t enough, milliseconds patience) {
    const auto deadline = store->host->steady_now() + clamp_span(patience);
    while (!pack(enough, must_beat)) {
      const auto left = deadline - store->host->steady_now();
      const auto scanned = packer.scanned();
      if (left <= left.zero())
        return scanned && scanned != packer.sent()->position && pack(enough, true);
      // Nothing has been scanned while a view backfills, and a backfill's commits log nothing.
      commits.wait(scanned, std::min<std::chrono::nanoseconds>(left, close_poll));
    }
    return true;
  }
};

outbox::outbox(const store& from, const std::string& consumer, std::string source) {
  if (!is_plain_name(source))
    throw error{errc::bad_option,
                "a source's name must be up to 100 letters, digits, underscores and hyphens"};
  auto& opened = *from.parts_;
  require_unrestricted(opened.catalog, "a copy");
  const auto holder = from.consumer(consumer);
  const auto names = names_to_send(opened, consumer);
  impl_ = opened.views.with_catalog([&](const pinned_catalog& catalog) {
    // This throws for a view that the snapshot lacks, which makes `with_catalog` load it.
    for (const auto& name : names) catalog->tables.at(name);
    return std::make_unique<impl>(
        impl{from.parts_, holder, catalog, {catalog->tables, names, source}});
  });
}

outbox::~outbox() = default;

void outbox::resume(std::optional<std::string_view> last) {
  std::optional<replica::place> at;
  if (last) {
    const auto newest = replica::read_parcel(*last);
    at = newest.is_last ? newest.through : newest.after;
  }
  impl_->open.reset();
  const auto acknowledged = impl_->holder.status().position;
  in_snapshot(*impl_->store, [&](auto& db) { impl_->packer.resume(db, at, acknowledged); });
}

std::optional<std::string> outbox::next(std::size_t max_bytes, milliseconds patience) {
  if (max_bytes < replica::min_parcel_bytes)
    throw error{errc::bad_option,
                fmt::format("a parcel needs at least {} bytes", replica::min_parcel_bytes)};
  impl_->store->calls.require_may_block();
  if (!impl_->open && !impl_->pack_within(max_bytes / 2, patience)) return std::nullopt;
  bool is_last = false;
  auto text = replica::write_parcel(*impl_->open, impl_->part++, max_bytes, is_last);
  if (is_last) impl_->open.reset();
  return text;
}

void outbox::beat() {
  impl_->must_beat = true;
}

std::optional<log_position> outbox::position() const {
  const auto& at = impl_->open ? impl_->open->after : impl_->packer.sent();
  return at ? std::optional{at->position} : std::nullopt;
}

void outbox::acknowledge() {
  const auto reached = position();
  const auto held = impl_->holder.status();
  if (!reached || (reached == held.position && !held.checkpoints.empty())) return;
  try {
    impl_->holder.reset(*reached);
  } catch (const error& failure) {
    if (failure.code() != errc::log_trimmed) throw;
    impl_->holder.reset(starting_position::latest);  // It was cut off, so a snapshot comes next.
  }
}

struct inbox::impl {
  std::shared_ptr<store_parts> store;
  replica::unpacker unpacker;
};

inbox::inbox(const store& into, std::vector<std::string> sources)
    : impl_{std::make_unique<impl>(impl{into.parts_, {into.parts_->model, std::move(sources)}})} {
  require_unrestricted(into.parts_->catalog, "a copy");
}

inbox::~inbox() = default;

std::uint64_t inbox::resume(const std::string& stream, std::uint64_t first, std::uint64_t last) {
  std::uint64_t after = 0;
  in_transaction(*impl_->store, [&](writer& out) {
    after = impl_->unpacker.resume(out.db(), stream, first, last);
  });
  return after;
}

void inbox::add(std::uint64_t sequence, std::string_view source, std::string_view parcel) {
  const auto read = replica::read_parcel(parcel);
  if (read.source != source)
    throw error{errc::bad_input,
                fmt::format("the parcel says that it is from \"{}\"", read.source)};
  impl_->unpacker.add(sequence, read);
}

std::vector<std::string> inbox::commit() {
  auto& [store, unpacker] = *impl_;
  std::vector<std::string> gaps;
  while (unpacker.has_whole()) try {
      in_transaction(*store, [&](writer& out) {
        gaps = impl_->unpacker.apply(out, impl_->store->host->now());
      });
      unpacker.committed();
    } catch (const replica::unpacker::refused&) {
      continue;  // The next try leaves out the refused shipment.
    }
  return gaps;
}

std::vector<source_status> inbox::sources() const {
  std::vector<source_status> all;
  for (const auto& [name, state] : in_snapshot(*impl_->store, replica::read_sources))
    all.push_back(
        {name, state.through ? std::optional{state.through->position} : std::nullopt, state.heard});
  return all;
}

void inbox::drop(std::string_view source) {
  in_transaction(*impl_->store, [&](writer& out) {
    if (!impl_->unpacker.drop(out, std::string{source}))
      throw error{errc::unknown_collection,
                  "this store has not mirrored a source " + excerpt(json::value(source))};
  });
}

}  // namespace millrace
