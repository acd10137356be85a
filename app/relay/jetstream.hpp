#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <nats/nats.h>

#include "config/replication.hpp"

// The parts of the NATS client that one stream needs. A transient failure is MR2019.
namespace millrace::relay {

template <auto Destroy>
struct destroyer {
  void operator()(auto* handle) const { Destroy(handle); }
};

template <class Handle, auto Destroy>
using owned = std::unique_ptr<Handle, destroyer<Destroy>>;

/// The most that a message takes besides its data.
inline constexpr std::int64_t header_room = 512;

struct message {
  owned<natsMsg, natsMsg_Destroy> handle;
  std::uint64_t sequence = 0;

  std::string_view data() const;
  /// The last token of its subject.
  std::string_view source() const;
  /// The number in that header, or 0 if there is none.
  std::uint64_t number(const char* header) const;
};

struct stream_facts {
  std::string identity;  ///< It changes if the stream is made anew.
  std::uint64_t first = 0;
  std::uint64_t last = 0;
  std::size_t max_message_bytes = 0;
  /// How much of one subject it can keep at once.
  std::size_t max_bytes = 0;
  std::size_t max_messages = 0;
};

/// Gives a stream's messages in order, and throws once it cannot be sure of that.
class stream_reader {
public:
  explicit stream_reader(natsSubscription* handle) : handle_{handle} {}

  std::optional<message> next(std::chrono::milliseconds patience);
  /// Whether the stream held nothing more when it sent the last message.
  bool was_last() const { return was_last_; }
  /// Asks the server whether it has nothing more.
  bool is_current() const;

private:
  owned<natsSubscription, natsSubscription_Destroy> handle_;
  std::uint64_t received_ = 0;
  bool was_last_ = false;
};

class jetstream {
public:
  /// It connects when it is first used, and `address` must outlive it. Throws MR0001 for a secret
  /// or a file that is missing.
  explicit jetstream(const stream_address& address);

  std::string changes_of(std::string_view source) const;
  std::string requests_to(std::string_view source) const;

  /// Nothing if there is no such stream. Throws MR0001 if it is not for Millrace's subjects.
  std::optional<stream_facts> describe();
  stream_facts create(std::optional<int> replicas, std::chrono::milliseconds keep);

  /// The limits that the stream had when it was last described or created, as the end of a message.
  const std::string& limits() const { return limits_; }

  std::optional<message> last_on(const std::string& subject);

  /// Returns the message's sequence number once the stream holds it. With `previous`, it is refused
  /// unless that is the subject's last, or is 0 and there is none.
  std::uint64_t publish(const std::string& subject, std::string_view data,
                        std::optional<std::uint64_t> previous = {},
                        std::initializer_list<std::pair<const char*, std::uint64_t>> headers = {});

  stream_reader read(const std::string& subject, std::uint64_t after);

private:
  jsCtx* context();
  std::string all_subjects() const;
  stream_facts facts_of(jsStreamInfo* info);
  void check_reply(natsStatus status, jsErrCode code, std::string_view action) const;

  const stream_address& address_;
  std::string limits_;
  owned<natsOptions, natsOptions_Destroy> options_;
  owned<natsConnection, natsConnection_Destroy> connection_;
  owned<jsCtx, jsCtx_Destroy> context_;
};

}  // namespace millrace::relay
