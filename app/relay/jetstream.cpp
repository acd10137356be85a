#include "app/relay/jetstream.hpp"

#include <charconv>
#include <cstdlib>
#include <span>

#include <fmt/format.h>
#include <unistd.h>

#include "app/relay/tls.hpp"
#include "config/files.hpp"
#include "engine/text.hpp"
#include "millrace/error.hpp"

namespace millrace::relay {
namespace {

using namespace std::chrono_literals;

// What `outbox::next` needs.
constexpr std::int64_t smallest_message = 1024 + header_room;
// Larger messages hold up a cluster's other traffic, whatever its servers allow.
constexpr std::int64_t largest_message = 1 << 20;
// Flow control lets the server send 32 MiB ahead.
constexpr int max_unread_bytes = 128 << 20;

std::string cause_of(natsStatus status) {
  natsStatus last = NATS_OK;
  const char* detail = nats_GetLastError(&last);
  std::string_view cause =
      detail != nullptr && last == status ? detail : natsStatus_GetText(status);
  // The library starts with its own place, as "(file.c:12): ".
  if (cause.starts_with('(')) cause.remove_prefix(cause.find("): ") + 3);
  if (cause.empty()) cause = natsStatus_GetText(status);
  return valid_utf8(cause);
}

void check(natsStatus status, std::string_view action, errc code = errc::transport) {
  if (status != NATS_OK)
    throw error{code, fmt::format("NATS: cannot {}: {}", action, cause_of(status))};
}

// Under the names that a stream's configuration gives them.
std::string limits_of(const jsStreamConfig& settings) {
  std::vector<std::string> all;
  const auto add = [&](std::string_view name, std::int64_t limit, std::string_view unit = "") {
    if (limit > 0) all.push_back(fmt::format("{} {}{}", name, limit, unit));
  };
  add("max_bytes", settings.MaxBytes);
  add("max_msgs", settings.MaxMsgs);
  add("max_msgs_per_subject", settings.MaxMsgsPerSubject);
  add("max_msg_size", settings.MaxMsgSize);
  add("max_consumers", settings.MaxConsumers);
  add("max_age", settings.MaxAge / 1'000'000, " ms");
  return all.empty() ? "" : fmt::format(" (the stream has {})", fmt::join(all, ", "));
}

const char* secret(const std::string& variable) {
  const char* value = std::getenv(variable.c_str());
  if (value != nullptr && *value != '\0') return value;
  throw error{errc::bad_option, fmt::format("set the environment variable {} for NATS", variable)};
}

const char* readable(const std::filesystem::path& file) {
  if (access(file.c_str(), R_OK) != 0) throw file_error("read", file.string());
  return file.c_str();
}

void set(natsStatus status) {
  check(status, "use these settings", errc::bad_option);
}

void set_security(natsOptions* options, const stream_address& address) {
  if (!address.credentials_file.empty())
    set(natsOptions_SetUserCredentialsFromFiles(options, readable(address.credentials_file),
                                                nullptr));
  if (!address.token_env.empty()) set(natsOptions_SetToken(options, secret(address.token_env)));
  if (!address.user.empty())
    set(natsOptions_SetUserInfo(options, address.user.c_str(), secret(address.password_env)));
  limit_tls_handshakes();  // A server can ask for TLS too.
  if (!address.tls) return;
  if (address.ca_file.empty()) {
    set(natsOptions_SetSecure(options, true));
  } else {
    clear_trusted_authorities(options);
    set(natsOptions_LoadCATrustedCertificates(options, readable(address.ca_file)));
  }
  if (!address.key_file.empty())
    set(natsOptions_LoadCertificatesChain(options, readable(address.certificate_file),
                                          readable(address.key_file)));
}

}  // namespace

std::string_view message::data() const {
  return {natsMsg_GetData(handle.get()),
          static_cast<std::size_t>(natsMsg_GetDataLength(handle.get()))};
}

std::string_view message::source() const {
  const std::string_view subject = natsMsg_GetSubject(handle.get());
  return subject.substr(subject.rfind('.') + 1);
}

std::uint64_t message::number(const char* header) const {
  const char* text = "";
  natsMsgHeader_Get(handle.get(), header, &text);
  return text == nullptr ? 0 : std::strtoull(text, nullptr, 10);
}

std::optional<message> stream_reader::next(std::chrono::milliseconds patience) {
  natsMsg* handle = nullptr;
  const auto status = natsSubscription_NextMsg(&handle, handle_.get(), patience.count());
  if (status == NATS_TIMEOUT) return std::nullopt;
  check(status, "read the stream");
  message taken{decltype(message::handle){handle}};
  jsMsgMetaData* facts = nullptr;
  check(natsMsg_GetMetaData(&facts, handle), "read the stream");
  const owned<jsMsgMetaData, jsMsgMetaData_Destroy> keep{facts};
  if (facts->Sequence.Consumer != ++received_)
    throw error{errc::transport, "NATS: a message was lost on the way"};
  was_last_ = facts->NumPending == 0;
  taken.sequence = facts->Sequence.Stream;
  return taken;
}

bool stream_reader::is_current() const {
  jsConsumerInfo* info = nullptr;
  check(natsSubscription_GetConsumerInfo(&info, handle_.get(), nullptr, nullptr),
        "read the stream");
  const owned<jsConsumerInfo, jsConsumerInfo_Destroy> keep{info};
  return info->NumPending == 0 && info->Delivered.Consumer == received_;
}

jetstream::jetstream(const stream_address& address) : address_{address} {
  natsOptions* options = nullptr;
  set(natsOptions_Create(&options));
  options_.reset(options);
  std::vector<const char*> urls;
  urls.reserve(address_.urls.size());
  for (const auto& url : address_.urls) urls.push_back(url.c_str());
  set(natsOptions_SetServers(options, urls.data(), static_cast<int>(urls.size())));
  set(natsOptions_SetName(options, "millrace"));
  set(natsOptions_SetSendAsap(options, true));
  set(natsOptions_SetMaxReconnect(options, -1));
  set(natsOptions_SetReconnectWait(options, 250));
  set(natsOptions_SetPingInterval(options, 5000));
  // Otherwise a server that stops reading would block the client for ever.
  set(natsOptions_SetWriteDeadline(options, 5000));
  // The default handler prints asynchronous errors. Any that matters also fails a later call.
  set(natsOptions_SetErrorHandler(
      options, [](natsConnection*, natsSubscription*, natsStatus, void*) {}, nullptr));
  set_security(options, address_);
}

jsCtx* jetstream::context() {
  if (context_ && !natsConnection_IsClosed(connection_.get())) {
    // A request would wait in a buffer, and be sent long after it was given up.
    if (natsConnection_IsReconnecting(connection_.get()))
      throw error{errc::transport, "NATS: the connection is lost"};
    return context_.get();
  }
  context_.reset();
  natsConnection* connection = nullptr;
  check(natsConnection_Connect(&connection, options_.get()), "connect");
  connection_.reset(connection);
  jsOptions settings;
  jsOptions_Init(&settings);
  settings.Wait = 3000;
  jsCtx* context = nullptr;
  check(natsConnection_JetStream(&context, connection, &settings), "use JetStream");
  context_.reset(context);
  return context;
}

std::string jetstream::all_subjects() const {
  return fmt::format("millrace.{}.>", address_.stream);
}

std::string jetstream::changes_of(std::string_view source) const {
  return fmt::format("millrace.{}.changes.{}", address_.stream, source);
}

std::string jetstream::requests_to(std::string_view source) const {
  return fmt::format("millrace.{}.requests.{}", address_.stream, source);
}

// When an account lacks a permission, the server reports that on the connection and leaves the
// request unanswered. So the connection's last error goes in the message.
void jetstream::check_reply(natsStatus status, jsErrCode code, std::string_view action) const {
  if (status == NATS_OK) return;
  auto cause = cause_of(status);
  const char* aside = "";
  if (code != jsErrCode{})
    cause += limits_;
  else if (natsConnection_GetLastError(connection_.get(), &aside) != NATS_OK && *aside != '\0')
    cause += fmt::format(" (the server's last complaint was: {})", valid_utf8(aside));
  throw error{errc::transport, fmt::format("NATS: cannot {}: {}", action, cause)};
}

stream_facts jetstream::facts_of(jsStreamInfo* info) {
  const owned<jsStreamInfo, jsStreamInfo_Destroy> keep{info};
  const auto& settings = *info->Config;
  const std::span subjects{settings.Subjects, static_cast<std::size_t>(settings.SubjectsLen)};
  if (std::ranges::count(subjects, all_subjects()) == 0 || settings.Retention != js_LimitsPolicy)
    throw error{errc::bad_option,
                fmt::format("the stream \"{}\" must have the subjects {} and retention by limits; "
                            "change it, or name another",
                            address_.stream, all_subjects())};
  limits_ = limits_of(settings);
  const auto max_payload = natsConnection_GetMaxPayload(connection_.get());
  auto bytes = std::min(largest_message, max_payload);
  if (settings.MaxMsgSize > 0) bytes = std::min<std::int64_t>(bytes, settings.MaxMsgSize);
  if (bytes < smallest_message)
    throw error{
        errc::bad_option,
        fmt::format("NATS allows a message {} bytes; raise {} to at least {}", bytes,
                    bytes == max_payload ? "the server's max_payload" : "the stream's max_msg_size",
                    smallest_message)};
  const auto room = [](std::int64_t limit) {
    return limit > 0 ? static_cast<std::size_t>(limit) : SIZE_MAX;
  };
  return {fmt::format("{} {}", address_.stream, info->Created),
          info->State.FirstSeq,
          info->State.LastSeq,
          static_cast<std::size_t>(bytes - header_room),
          room(settings.MaxBytes),
          std::min(room(settings.MaxMsgs), room(settings.MaxMsgsPerSubject))};
}

std::optional<stream_facts> jetstream::describe() {
  jsStreamInfo* info = nullptr;
  auto code = jsErrCode{};
  const auto status = js_GetStreamInfo(&info, context(), address_.stream.c_str(), nullptr, &code);
  if (code == JSStreamNotFoundErr) return std::nullopt;
  check_reply(status, code, "reach JetStream");
  // A node that has lost its leader answers from what it had, which may be behind.
  const bool is_led = info->Cluster == nullptr || info->Cluster->Leader != nullptr;
  auto facts = facts_of(info);
  if (!is_led) throw error{errc::transport, "NATS: the stream has no leader"};
  return facts;
}

stream_facts jetstream::create(std::optional<int> replicas, std::chrono::milliseconds keep) {
  const auto all = all_subjects();
  const char* subjects = all.c_str();
  jsStreamConfig settings;
  jsStreamConfig_Init(&settings);
  settings.Name = address_.stream.c_str();
  settings.Subjects = &subjects;
  settings.SubjectsLen = 1;
  settings.Storage = js_FileStorage;
  settings.MaxAge = std::chrono::nanoseconds{keep}.count();
  settings.Replicas = replicas.value_or(3);
  jsStreamInfo* info = nullptr;
  auto code = jsErrCode{};
  const auto status = js_AddStream(&info, context(), &settings, nullptr, &code);
  if (code == JSStreamReplicasNotSupportedErr && !replicas) return create(1, keep);
  check_reply(status, code, "create the stream");
  return facts_of(info);
}

std::optional<message> jetstream::last_on(const std::string& subject) {
  natsMsg* handle = nullptr;
  auto code = jsErrCode{};
  const auto status =
      js_GetLastMsg(&handle, context(), address_.stream.c_str(), subject.c_str(), nullptr, &code);
  if (code == JSNoMessageFoundErr) return std::nullopt;
  check_reply(status, code, "read the stream");
  return message{decltype(message::handle){handle}, natsMsg_GetSequence(handle)};
}

std::uint64_t jetstream::publish(
    const std::string& subject, std::string_view data, std::optional<std::uint64_t> previous,
    std::initializer_list<std::pair<const char*, std::uint64_t>> headers) {
  natsMsg* handle = nullptr;
  check(
      natsMsg_Create(&handle, subject.c_str(), nullptr, data.data(), static_cast<int>(data.size())),
      "publish");
  const message sent{decltype(message::handle){handle}};
  for (const auto& [name, number] : headers)
    check(natsMsgHeader_Set(handle, name, std::to_string(number).c_str()), "publish");
  jsPubOptions settings;
  jsPubOptions_Init(&settings);
  settings.ExpectLastSubjectSeq = previous.value_or(0);
  settings.ExpectNoMessage = previous == 0;
  jsPubAck* answer = nullptr;
  auto code = jsErrCode{};
  const auto status = js_PublishMsg(&answer, context(), handle, &settings, &code);
  check_reply(status, code, "publish");
  const owned<jsPubAck, jsPubAck_Destroy> keep{answer};
  return answer->Sequence;
}

// The position is kept in the store, so the server's consumer is a throwaway.
stream_reader jetstream::read(const std::string& subject, std::uint64_t after) {
  jsSubOptions settings;
  jsSubOptions_Init(&settings);
  settings.Stream = address_.stream.c_str();
  settings.Config.DeliverPolicy = js_DeliverByStartSequence;
  settings.Config.OptStartSeq = after + 1;
  settings.Config.AckPolicy = js_AckNone;
  settings.Config.MaxDeliver = 1;
  settings.Config.FlowControl = true;
  settings.Config.Heartbeat = std::chrono::nanoseconds{5s}.count();
  settings.Config.MemoryStorage = true;
  settings.Config.Replicas = 1;
  natsSubscription* handle = nullptr;
  auto code = jsErrCode{};
  const auto status =
      js_SubscribeSync(&handle, context(), subject.c_str(), nullptr, &settings, &code);
  check_reply(status, code, "read the stream");
  stream_reader reader{handle};
  check(natsSubscription_SetPendingLimits(handle, -1, max_unread_bytes), "read the stream");
  return reader;
}

}  // namespace millrace::relay
