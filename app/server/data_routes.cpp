// Transactions, and documents by key.
#include <fmt/format.h>

#include "app/commands/read.hpp"
#include "app/server/routes.hpp"
#include "app/server/tokens.hpp"
#include "engine/missing.hpp"

namespace millrace::server {
namespace {

using image = std::optional<json::value>;

constexpr std::size_t most_key_bytes = 255;

std::string etag_of(const json::value& document) {
  return '"' + digest(to_json(document)).substr(0, 32) + '"';
}

// A proxy that compresses marks a tag as weak, and it still stands for the same document.
bool matches(std::string_view tags, const image& document) {
  return document && (tags == "*" || tags.find(etag_of(*document)) != std::string_view::npos);
}

response document_response(const json::value& document, int status = 200) {
  auto reply = json_response(document, status);
  reply.headers.emplace_back("ETag", etag_of(document));
  return reply;
}

json::value key_of(const call& asked) {
  asked.who->require_readable(asked.names[0]);
  return asked.db().collection(asked.names[0]).parse_key(asked.names[1]);
}

// The text that `parse_key` reads as `key`.
std::string key_text(const collection& source, const json::value& key) {
  if (const auto* text = key.if_string(); text != nullptr && source.parse_key(*text) == key)
    return std::string{*text};
  return to_json(key);
}

decltype(apply_options::precondition) precondition_of(const call& asked) {
  const std::optional<std::string> wanted{asked.header("if-match")};
  const std::optional<std::string> unwanted{asked.header("if-none-match")};
  // A refusal from here leaves no idempotency key behind.
  const auto if_absent = asked.method == "DELETE"
                             ? std::optional{missing_document(asked.names[0], key_of(asked))}
                             : std::nullopt;
  if (!wanted && !unwanted && !if_absent) return nullptr;
  return [wanted, unwanted, if_absent](const image& stored) {
    if ((wanted && !matches(*wanted, stored)) || (unwanted && matches(*unwanted, stored)))
      throw error{errc::version_conflict, "the document is not as expected; read it again"};
    if (!stored && if_absent) throw error{*if_absent};
  };
}

response written(const collection& target, const receipt& done) {
  const auto& result = done.results.at(0).as_object();
  const bool existed = result.at("existed").as_bool();
  const auto* document = result.if_contains("document");
  response reply{.status = 204};
  // A repeat of an idempotent write has null for a document that has changed since.
  if (document != nullptr)
    reply = document->is_null() ? json_response(nullptr, existed ? 200 : 201)
                                : document_response(*document, existed ? 200 : 201);
  reply.headers.emplace_back("Millrace-Position", std::to_string(done.position));
  if (!existed)
    reply.headers.emplace_back("Location",
                               fmt::format("/v1/data/{}/{}", percent_encode(target.name()),
                                           percent_encode(key_text(target, result.at("key")))));
  return reply;
}

answer write_one(const call& asked, operation write) {
  std::vector<operation> operations;
  operations.push_back(std::move(write));
  auto done = commit(asked, operations, {.precondition = precondition_of(asked), .detailed = true});
  return done.then([target = asked.db().collection(asked.names[0])](const receipt& outcome) {
    return written(target, outcome);
  });
}

answer transact(const call& asked) {
  return commit(asked, parse_transaction(parse_json(asked.body))).then([](receipt done) {
    json::object reply(2);
    reply.emplace("position", done.position);
    reply.emplace("results", std::move(done.results));
    return json_response(std::move(reply));
  });
}

answer get_document(const call& asked) {
  const auto& name = asked.names[0];
  const auto key = key_of(asked);
  const auto bounds = asked.who->reading();
  const auto found =
      bounds ? asked.db().get(name, key, *bounds) : asked.db().collection(name).get(key);
  if (!found) throw missing_document(name, key);
  if (const auto known = asked.header("if-none-match"); known && matches(*known, found))
    return response{304, {{"ETag", etag_of(*found)}}};
  return document_response(*found);
}

answer insert_document(const call& asked) {
  return write_one(asked, op::insert{asked.names[0], parse_json(asked.body)});
}

answer put_document(const call& asked) {
  op::put write{.in = asked.names[0], .key = key_of(asked)};
  write.doc = parse_json(asked.body);
  return write_one(asked, std::move(write));
}

answer patch_document(const call& asked) {
  op::patch write{.in = asked.names[0], .key = key_of(asked)};
  write.steps = parse_json(asked.body);
  return write_one(asked, std::move(write));
}

answer remove_document(const call& asked) {
  return write_one(asked, op::remove{asked.names[0], key_of(asked)});
}

constexpr auto data_route_table = std::to_array<route>({
    {"POST", "/v1/transactions", access_level::write, pace::quick, transact},
    {"POST", "/v1/data/{name}", access_level::write, pace::quick, insert_document},
    {"GET", "/v1/data/{name}/{key}", access_level::read, pace::blocks, get_document},
    {"PUT", "/v1/data/{name}/{key}", access_level::write, pace::quick, put_document},
    {"PATCH", "/v1/data/{name}/{key}", access_level::write, pace::quick, patch_document},
    {"DELETE", "/v1/data/{name}/{key}", access_level::write, pace::quick, remove_document},
});

}  // namespace

std::span<const route> data_routes() {
  return data_route_table;
}

future<receipt> commit(const call& asked, const std::vector<operation>& operations,
                       const apply_options& extra) {
  if (!extra.precondition && (asked.header("if-match") || asked.header("if-none-match")))
    throw error{errc::bad_input,
                "If-Match and If-None-Match work only under /v1/data; in a transaction, give a "
                "patch a \"test\" step"};
  auto options = asked.who->writing(operations);
  options.precondition = extra.precondition;
  options.detailed = extra.detailed;
  options.limits = asked.server->settings.limits.write;
  options.caller = asked.who->id();
  if (const auto key = asked.header("idempotency-key")) {
    if (key->empty() || key->size() > most_key_bytes)
      members::refuse("Idempotency-Key", "1 to 255 bytes long");
    auto& once = options.once.emplace();
    once.key = digest(fmt::format("{}\n{}", asked.who->id(), *key));
    once.fingerprint = digest(fmt::format("{} {}\n{}", asked.method, asked.target, asked.body));
    once.keep = asked.server->settings.idempotency;
  }
  const bool is_plain = !options.profile && !options.once && !options.detailed;
  auto done =
      is_plain ? asked.db().apply_async(operations) : asked.db().apply_async(operations, options);
  return done.then([server = asked.server](receipt outcome) {
    ++server->commits;
    return outcome;
  });
}

}  // namespace millrace::server
