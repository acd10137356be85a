// Publishes a store's parcels. The stream's last message says where to go on from.
#include <random>
#include <thread>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include "app/relay/jetstream.hpp"
#include "app/relay/link.hpp"
#include "config/files.hpp"
#include "millrace/replication.hpp"

namespace millrace::relay {
namespace {

using namespace std::chrono_literals;

// How often it moves its checkpoint, which costs a commit, and looks for requests.
constexpr auto upkeep_interval = 1s;
constexpr auto beat_interval = 1min;

// Message headers: the last snapshot request that the relay has seen, and a random number that
// identifies this run of it.
constexpr auto answered_header = "Millrace-Answered";
constexpr auto run_header = "Millrace-Run";

// Two relays of one store would keep starting each other's shipments over.
class relay_lock {
public:
  explicit relay_lock(const std::filesystem::path& database) {
    if (database == ":memory:") return;
    const auto name = weakly_canonical(database).string() + "-relay";
    file_ = open(name.c_str(), O_RDONLY | O_CREAT | O_CLOEXEC, 0644);
    if (file_ < 0) throw file_error("create", name);
  }
  relay_lock(const relay_lock&) = delete;
  relay_lock& operator=(const relay_lock&) = delete;
  ~relay_lock() {
    if (file_ >= 0) close(file_);
  }

  bool claim() { return held_ = held_ || file_ < 0 || flock(file_, LOCK_EX | LOCK_NB) == 0; }

private:
  int file_ = -1;
  bool held_ = false;
};

class publisher final : public link {
public:
  publisher(const store& db, const config& settings, warner warn)
      : link{"the relay", std::move(warn)},
        db_{db},
        settings_{*settings.relay},
        lock_{settings.store.path},
        outbox_{db, std::string{relay_consumer}, settings_.source},
        nats_{settings_} {}

private:
  bool step(bool draining) override {
    if (!lock_.claim()) return stand_by(draining);
    if (!knows_resume_point_) find_resume_point();
    if (!unsent_ && clock::now() >= next_upkeep_) run_upkeep();
    if (!unsent_) unsent_ = outbox_.next(stream_.max_message_bytes, draining ? 5ms : 500ms);
    if (!unsent_) return draining && !answer_request() && outbox_.position() >= db_.position();
    require_room();
    sent(nats_.publish(nats_.changes_of(settings_.source), *unsent_, last_,
                       {{answered_header, answered_}, {run_header, run_}}));
    return false;
  }

  // Another process holds the relay lock, so only the stream can tell how far it has got.
  bool stand_by(bool draining) {
    if (draining && nats_.describe()) resume(nats_.last_on(nats_.changes_of(settings_.source)));
    if (outbox_.position() >= db_.position()) return true;
    std::this_thread::sleep_for(100ms);
    return false;
  }

  // The server would take such a parcel, and discard it at once.
  void require_room() const {
    if (unsent_->size() + header_room > stream_.max_bytes)
      throw error{errc::transport,
                  fmt::format("NATS: the stream's cap, max_bytes {}, is below the size of one "
                              "parcel; raise it to at least {}",
                              stream_.max_bytes, stream_.max_message_bytes + header_room)};
  }

  // A follower that is reading may keep ahead of what the stream discards, so this is no failure.
  void warn_if_too_large(std::string_view parcel) {
    const auto header = parse_json(parcel.substr(0, parcel.find('\n')));
    const auto parts = header.at("part").to_number<std::size_t>() + 1;
    if (parts == 1) shipment_bytes_ = 0;
    shipment_bytes_ += parcel.size();
    if (header.at("last") == true &&
        (shipment_bytes_ > stream_.max_bytes || parts > stream_.max_messages))
      warn(
          fmt::format("a transaction or snapshot of {} bytes in {} messages is more than the "
                      "stream can keep, so followers may miss it; raise the cap{}",
                      shipment_bytes_, parts, nats_.limits()));
  }

  void sent(std::uint64_t sequence) {
    warn_if_too_large(*unsent_);
    last_ = sequence;
    unsent_.reset();
    has_published_ = true;
    next_beat_ = clock::now() + beat_interval;
  }

  void find_resume_point() {
    auto stream = nats_.describe();
    if (!stream) stream = nats_.create(settings_.replicas, settings_.keep);
    stream_ = *stream;
    const auto newest = nats_.last_on(nats_.changes_of(settings_.source));
    const bool is_ours = newest && newest->number(run_header) == run_;
    // It was published, and only the acknowledgement was lost.
    if (is_ours && newest->data() == unsent_) sent(newest->sequence);
    if (has_published_ && newest && !is_ours && newest->number(run_header) != 0 &&
        newest->sequence > last_)
      throw error{errc::superseded,
                  fmt::format("another store has begun to publish as \"{}\"; stop one of them, "
                              "or give it a source of its own",
                              settings_.source)};
    const bool is_unchanged =
        newest && newest->sequence == last_ && stream_.identity == resumed_stream_;
    if (!is_unchanged || (unsent_ && unsent_->size() > stream_.max_message_bytes)) resume(newest);
    resumed_stream_ = stream_.identity;
    knows_resume_point_ = true;
  }

  void resume(const std::optional<message>& newest) {
    unsent_.reset();
    try {
      outbox_.resume(newest ? std::optional{newest->data()} : std::nullopt);
    } catch (const error& failure) {
      if (failure.code() != errc::bad_input) throw;
      outbox_.resume(std::nullopt);  // Something else wrote to the subject.
    }
    last_ = newest ? newest->sequence : 0;
    answered_ = newest ? newest->number(answered_header) : 0;
    outbox_.beat();
  }

  void run_upkeep() {
    outbox_.acknowledge();
    answer_request();
    if (clock::now() >= next_beat_) outbox_.beat();
    next_upkeep_ = clock::now() + upkeep_interval;
  }

  // A snapshot under way is finished first, or followers that keep asking would never get one.
  bool answer_request() {
    if (!outbox_.position()) return false;
    const auto request = nats_.last_on(nats_.requests_to(settings_.source));
    if (!request || request->sequence <= answered_) return false;
    answered_ = request->sequence;
    outbox_.resume(std::nullopt);
    return true;
  }

  void recover(const error& failure) override {
    knows_resume_point_ = false;
    if (failure.code() != errc::transport)
      resumed_stream_.clear();  // The outbox may have lost its place.
  }

  void settle() override {
    if (knows_resume_point_ && !unsent_) outbox_.acknowledge();
  }

  const store& db_;
  relay_settings settings_;
  relay_lock lock_;
  outbox outbox_;
  jetstream nats_;

  std::uint64_t run_ = std::uint64_t{std::random_device{}()} + 1;
  bool knows_resume_point_ = false;
  bool has_published_ = false;
  stream_facts stream_;
  std::string resumed_stream_;  // The identity of the stream in which the outbox has its place.
  std::size_t shipment_bytes_ = 0;
  std::uint64_t last_ = 0;
  std::uint64_t answered_ = 0;
  std::optional<std::string> unsent_;
  clock::time_point next_upkeep_;
  clock::time_point next_beat_;
};

}  // namespace

std::unique_ptr<link> make_relay(const store& db, const config& settings, warner warn) {
  return std::make_unique<publisher>(db, settings, std::move(warn));
}

}  // namespace millrace::relay
