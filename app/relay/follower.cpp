// Takes a stream's parcels into the mirrors, and asks a source for a snapshot after a gap.
#include <map>
#include <thread>

#include <fmt/format.h>

#include "app/relay/jetstream.hpp"
#include "app/relay/link.hpp"
#include "millrace/replication.hpp"

namespace millrace::relay {
namespace {

using namespace std::chrono_literals;

// Bounds how long one commit keeps other writers waiting, unless a single shipment is larger.
constexpr std::size_t bytes_per_commit = std::size_t{2} << 20;
// A server that has dropped the reader says nothing, so after some silence the follower asks it.
constexpr auto silence_before_check = 1s;
constexpr auto silence_before_failure = 3s;
constexpr auto request_interval = 1min;
constexpr auto snapshot_patience = 20s;

class follower final : public link {
public:
  follower(const store& db, const config& settings, warner warn)
      : link{"the follower", std::move(warn)},
        settings_{*settings.follow},
        inbox_{db, settings_.sources},
        nats_{settings_} {}

private:
  struct request {
    clock::time_point made = clock::now();
    clock::time_point heard = made;  // When its source last sent a parcel.
  };

  bool step(bool draining) override {
    if (!reader_ && !subscribe()) return true;
    // Being the last message when it was sent proves nothing now, so the server is asked too.
    const bool may_be_current = !take(draining ? 5ms : 500ms) || reader_->was_last();
    const bool is_current = may_be_current && ask_server(draining || may_have_gaps_);
    // It asks only once it is current, since a snapshot may already be further on in the stream.
    if (is_current && may_have_gaps_) request_snapshots();
    if (is_current && draining) require_answers();
    return is_current && !may_have_gaps_;
  }

  bool subscribe() {
    const auto stream = nats_.describe();
    if (!stream) {
      if (!std::exchange(has_missed_stream_, true))
        warn(fmt::format("there is no stream \"{}\" until a relay makes it", settings_.stream));
      std::this_thread::sleep_for(200ms);
      return false;
    }
    const auto after = inbox_.resume(stream->identity, stream->first, stream->last);
    const auto& sources = settings_.sources;
    reader_ = nats_.read(nats_.changes_of(sources.size() == 1 ? sources.front() : "*"), after);
    last_heard_ = clock::now();
    may_have_gaps_ = true;
    return true;
  }

  bool follows(std::string_view source) const {
    return settings_.sources.empty() || std::ranges::count(settings_.sources, source) > 0;
  }

  // Returns whether anything came.
  bool take(std::chrono::milliseconds patience) {
    auto next = reader_->next(patience);
    if (!next) return false;
    for (std::size_t bytes = 0; next;
         next = bytes < bytes_per_commit ? reader_->next(0ms) : std::nullopt) {
      bytes += next->data().size();
      add(*next);
    }
    for (const auto& gap : inbox_.commit()) {
      warn(gap);
      may_have_gaps_ = true;
    }
    last_heard_ = clock::now();
    return true;
  }

  void add(const message& next) {
    try {
      inbox_.add(next.sequence, next.source(), next.data());
      if (const auto asked = requested_.find(next.source()); asked != requested_.end())
        asked->second.heard = clock::now();
    } catch (const error& failure) {
      if (failure.code() != errc::bad_input) throw;
      warn(fmt::format("message {} is left out: {}", next.sequence, failure.reason()));
    }
  }

  bool ask_server(bool at_once) {
    const auto silence = clock::now() - last_heard_;
    if (!at_once && silence < silence_before_check) return false;
    const bool is_current = reader_->is_current();
    if (is_current) last_heard_ = clock::now();
    if (!is_current && silence > silence_before_failure)
      throw error{errc::transport, "NATS: the stream has stopped sending"};
    return is_current;
  }

  void request_snapshots() {
    for (const auto& source : inbox_.sources()) {
      const auto asked = requested_.find(source.name);
      if (source.position || !follows(source.name)) {
        requested_.erase(source.name);
      } else if (asked == requested_.end() ||
                 clock::now() - asked->second.made > request_interval) {
        warn(fmt::format("it asks \"{}\" for a snapshot{}", source.name, nats_.limits()));
        nats_.publish(nats_.requests_to(source.name), "snapshot");
        requested_[source.name] = {};
      }
    }
    may_have_gaps_ = !requested_.empty();
  }

  void require_answers() const {
    for (const auto& [source, asked] : requested_)
      if (clock::now() - asked.heard > snapshot_patience)
        throw error{
            errc::log_trimmed,
            fmt::format(
                "a new snapshot of \"{}\" has been asked for; run its relay, and then this again",
                source)};
  }

  void recover(const error& /*failure*/) override { reader_.reset(); }

  follow_settings settings_;
  inbox inbox_;
  jetstream nats_;
  std::optional<stream_reader> reader_;

  bool has_missed_stream_ = false;
  bool may_have_gaps_ = false;
  std::map<std::string, request, std::less<>> requested_;
  clock::time_point last_heard_;
};

}  // namespace

std::unique_ptr<link> make_follower(const store& db, const config& settings, warner warn) {
  return std::make_unique<follower>(db, settings, std::move(warn));
}

}  // namespace millrace::relay
