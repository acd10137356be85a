#include "millrace/replication.hpp"

#include <fmt/format.h>

#include "api/runtime.hpp"
#include "cdc/delivery/consumer_table.hpp"
#include "cdc/replication/packer.hpp"
#include "cdc/replication/unpacker.hpp"
#include "engine/json/writer.hpp"
#include "engine/storage/times.hpp"
#include "engine/text.hpp"

namespace millrace {
namespace {

using std::chrono::milliseconds;

// A backfill logs nothing, so its end has to be asked for.
constexpr milliseconds backfill_poll{50};
// Nor does anything announce that the store has closed.
constexpr milliseconds close_poll{1000};

template <class Read>
auto in_snapshot(runtime& store, const Read& action) {
  const auto pass = store.enter_between_transactions("an outbox or an inbox");
  return store.read_snapshot([&](sqlite::connection& db) {
    store.require_current(db);
    return action(db);
  });
}

template <class Write>
void in_transaction(runtime& store, const Write& action) {
  const auto pass = store.enter_between_transactions("an inbox");
  store.require_may_block();
  store.writes().transaction([&] { action(store.writes().held()); });
}

// Waits for the log to pass `after`, or without one just waits.
void await_commit(runtime& store, std::optional<log_position> after,
                  std::chrono::nanoseconds patience) {
  struct bell {
    std::mutex mutex;
    std::condition_variable signal;
    bool rung = false;
  };
  const auto shared = std::make_shared<bell>();
  const auto id = store.feed().new_reader();
  const on_exit stop_listening{[&] { store.feed().forget(id); }};
  if (after)
    store.feed().request(id, *after, [shared](const auto&, const auto&) {
      const std::lock_guard lock{shared->mutex};
      shared->rung = true;
      shared->signal.notify_one();
    });
  std::unique_lock lock{shared->mutex};
  store.host().wait_for(lock, shared->signal, patience, [&] { return shared->rung; });
}

std::vector<std::string> names_to_send(runtime& store, const std::string& consumer) {
  auto names =
      in_snapshot(store, [&](auto& db) { return consumer_table{db, consumer}.defined().from; });
  return names.empty() ? store.tables().names_without_views() : names;
}

}  // namespace

struct outbox::impl {
  std::shared_ptr<runtime> store;
  millrace::consumer holder;
  replica::packer packer;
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

  // Changes that are not sent are owned up to in the end, so that the checkpoint can pass them.
  bool pack_within(std::size_t enough, milliseconds patience) {
    const auto deadline = store->steady_now() + clamp_span(patience);
    while (!pack(enough, must_beat)) {
      const auto left = deadline - store->steady_now();
      const auto scanned = packer.scanned();
      if (left <= left.zero())
        return scanned && scanned != packer.sent()->position && pack(enough, true);
      await_commit(*store, scanned,
                   std::min<std::chrono::nanoseconds>(left, scanned ? close_poll : backfill_poll));
    }
    return true;
  }
};

outbox::outbox(const store& from, const std::string& consumer, std::string source) {
  if (!is_plain_name(source))
    throw error{errc::bad_option,
                "a source's name must be up to 100 letters, digits, underscores and hyphens"};
  auto& opened = *from.runtime_;
  opened.require_unrestricted("a copy");
  impl_ = std::make_unique<impl>(
      impl{from.runtime_,
           from.consumer(consumer),
           {opened.tables(), names_to_send(opened, consumer), std::move(source)}});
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
  impl_->store->require_may_block();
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
  std::shared_ptr<runtime> store;
  replica::unpacker unpacker;
};

inbox::inbox(const store& into, std::vector<std::string> sources)
    : impl_{std::make_unique<impl>(
          impl{into.runtime_, {into.runtime_->tables(), std::move(sources)}})} {
  into.runtime_->require_unrestricted("a copy");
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
        gaps = impl_->unpacker.apply(out, impl_->store->host().now());
      });
      unpacker.committed();
    } catch (const replica::unpacker::refused&) {
      continue;  // Now without that shipment.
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
