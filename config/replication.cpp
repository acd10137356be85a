#include "config/replication.hpp"

#include <fmt/format.h>

#include "config/config.hpp"
#include "config/node.hpp"
#include "engine/text.hpp"
#include "millrace/options.hpp"

namespace millrace {
namespace {

// Reads a name that becomes one token of a NATS subject.
std::string subject_token(const config_node& node) {
  constexpr std::string_view expected = "up to 100 letters, digits, underscores and hyphens";
  auto name = node.text(expected);
  if (!is_plain_name(name)) node.refuse(expected);
  return name;
}

std::vector<std::string> urls(const config_node& node) {
  constexpr std::string_view expected = R"(a URL such as "nats://127.0.0.1:4222", or a list)";
  auto all =
      node.value().is_array() ? node.texts(expected, "a URL") : std::vector{node.text(expected)};
  if (all.empty()) node.refuse(expected);
  return all;
}

// The members of a `stream_address`, and then `more`.
template <class To, class... More>
constexpr auto address_members_and(More... more) {
  using node = const config_node&;
  return std::to_array<config_member<To>>({
      {"url", [](To& to, node from) { to.urls = urls(from); }},
      {"stream", [](To& to, node from) { to.stream = subject_token(from); }},
      {"from", [](To& to, node from) { to.from = from.names(); }},
      {"credentialsFile", [](To& to, node from) { to.credentials_file = from.text("a path"); }},
      {"tokenEnv", [](To& to, node from) { to.token_env = from.text("a variable's name"); }},
      {"user", [](To& to, node from) { to.user = from.text("a name"); }},
      {"passwordEnv", [](To& to, node from) { to.password_env = from.text("a variable's name"); }},
      {"tls", [](To& to, node from) { to.tls = from.boolean(); }},
      {"caFile", [](To& to, node from) { to.ca_file = from.text("a path"); }},
      {"certificateFile", [](To& to, node from) { to.certificate_file = from.text("a path"); }},
      {"keyFile", [](To& to, node from) { to.key_file = from.text("a path"); }},
      more...,
  });
}

using relay_member = config_member<relay_settings>;

constexpr auto relay_members = address_members_and<relay_settings>(
    relay_member{"source", [](auto& to, auto& node) { to.source = subject_token(node); }},
    relay_member{"maxLagBytes",
                 [](auto& to, auto& node) { to.max_lag_bytes = node.whole_number(); }},
    relay_member{"replicas", [](auto& to, auto& node) { to.replicas = node.count(5); }},
    relay_member{"keepMs", [](auto& to, auto& node) {
                   to.keep = std::chrono::milliseconds{node.count(longest_span.count())};
                 }});

constexpr auto follow_members = address_members_and<follow_settings>(config_member<follow_settings>{
    "sources", [](auto& to, auto& node) { to.sources = node.names(); }});

void finish_address(stream_address& to, const config_node& node, const config& settings) {
  for (const auto* member : {"url", "stream", "from"}) node.require(member);
  if (!to.user.empty()) node.require("passwordEnv");
  if (!to.password_env.empty()) node.require("user");
  if (!to.certificate_file.empty()) node.require("keyFile");
  if (!to.key_file.empty()) node.require("certificateFile");
  for (auto* path : {&to.credentials_file, &to.ca_file, &to.certificate_file, &to.key_file})
    if (!path->empty()) *path = settings.file.parent_path() / *path;
  to.tls = to.tls || !to.ca_file.empty() || !to.key_file.empty() ||
           std::ranges::any_of(to.urls, [](auto& url) { return url.starts_with("tls://"); });
}

[[noreturn]] void clash(const std::string& name, std::string_view reason) {
  throw error{
      errc::bad_option, fmt::format("\"{}\" {}", name, reason), {.doc_path = "/follow/from"}};
}

// A mirror that the model declares keeps its schema and indexes, so that a replica can use the same
// model as its source.
void make_mirror(json::object& collection) {
  collection.erase("key");
  collection.erase("identity");
  collection.emplace("schema", json::object{});
  collection["mirror"] = true;
  if (auto* indexes = collection.if_contains("indexes"); indexes != nullptr && indexes->is_array())
    for (auto& index : indexes->get_array())
      if (index.is_object()) index.get_object().erase("unique");
}

// A model of the wrong shape is left for the store to refuse.
void add_mirror(config& to, const std::string& name) {
  if (!is_identifier(name)) clash(name, "is not the name of a collection or a view");
  if (to.store.views.contains(name)) clash(name, "is a view here too; give that another name");
  if (to.store.retain.contains(name)) clash(name, "is a mirror, so only its source can expire it");
  if (to.relay && to.relay->stream == to.follow->stream &&
      std::ranges::count(to.relay->from, name) > 0)
    clash(name, "would be relayed back into the stream that it comes from");
  auto* model = to.model.if_object();
  if (model == nullptr) return;
  if (const auto* entities = model->if_contains("entities");
      entities != nullptr && entities->is_object() && entities->get_object().contains(name))
    clash(name, "is an entity here, and a mirror is a collection; take it out of this model");
  auto* all = model->emplace("collections", json::object{}).first->value().if_object();
  auto* one =
      all == nullptr ? nullptr : all->emplace(name, json::object{}).first->value().if_object();
  if (one != nullptr) make_mirror(*one);
}

}  // namespace

void read_relay(config& to, const config_node& node) {
  node.read(relay_members, to.relay.emplace());
  finish_address(*to.relay, node, to);
  node.require("source");
}

void read_follow(config& to, const config_node& node) {
  node.read(follow_members, to.follow.emplace());
  finish_address(*to.follow, node, to);
}

void add_replication(config& to) {
  if (to.relay) {
    const consumer_definition holder{
        .from = to.relay->from, .shard_count = 1, .max_lag_bytes = to.relay->max_lag_bytes};
    if (!to.store.consumers.emplace(relay_consumer, holder).second)
      throw error{errc::bad_option,
                  "the relay needs this name; give the consumer another",
                  {.doc_path = fmt::format("/consumers/{}", relay_consumer)}};
  }
  if (!to.follow) return;
  if (to.model.is_null() && !to.model_file) to.model = {{"$model", "0.1"}};
  for (const auto& name : to.follow->from) add_mirror(to, name);
}

std::vector<std::string> replication_members() {
  std::vector<std::string> names;
  for (const auto& name : member_names(relay_members)) names.push_back("relay." + name);
  for (const auto& name : member_names(follow_members)) names.push_back("follow." + name);
  return names;
}

}  // namespace millrace
