#pragma once

#include <array>
#include <atomic>
#include <span>

#include "app/server/fair_share.hpp"
#include "app/server/health.hpp"
#include "app/server/quota.hpp"
#include "millrace/store.hpp"

namespace millrace::server {

/// What all requests share.
struct service {
  explicit service(const store& opened) : db{opened} {}

  const store& db;
  server_settings settings;
  std::string name;  ///< Of the database, for the dashboard.
  offloader offload;
  std::shared_ptr<fair_share> turns;
  std::shared_ptr<server::health> health = std::make_shared<server::health>(db);
  std::function<std::size_t()> connections;
  std::shared_ptr<quota> requests;
  std::shared_ptr<quota> bodies;
  std::shared_ptr<quota> subscriptions;
  std::atomic<std::uint64_t> commits = 0;
  std::array<std::atomic<std::uint64_t>, 600> responses{};  ///< By status.
};

/// One request that has been admitted.
struct call : request {
  std::shared_ptr<service> server;
  std::shared_ptr<const caller> who;  ///< Null on an open route.
  std::vector<std::string> names;     ///< What stood for each `{name}` in the route's path.
  fields parameters;

  const store& db() const { return server->db; }
  bool accepts_events() const;

  /// A query parameter. The second throws MR2004 unless it is a whole number.
  std::optional<std::string_view> parameter(std::string_view name) const;
  std::optional<std::int64_t> number(std::string_view name) const;

  /// `limit`, or else a thousand.
  std::size_t page_size() const;

  /// The body, or an empty object if there is none.
  json::value json_body() const;
};

/// Throws MR2004, in which `what` names the text, unless it is a whole number.
std::int64_t whole_number(std::string_view text, std::string_view what);

/// The members of a request's JSON. Whatever is unknown, missing or of the wrong type is MR2004.
class members {
public:
  members(json::value source, const std::vector<std::string>& known);

  const json::value* find(std::string_view name) const { return object_.if_contains(name); }
  std::optional<std::string> text(std::string_view name) const;
  std::optional<std::int64_t> number(std::string_view name) const;
  std::optional<bool> flag(std::string_view name) const;
  json::object object(std::string_view name) const;

  [[noreturn]] static void refuse(std::string_view name, std::string_view expected);

private:
  json::object object_;
};

using answer = std::variant<response, future<response>>;

enum class pace {
  quick,   ///< It never blocks, so it may run on the listener's thread.
  blocks,  ///< It runs on the pool.
  waits,   ///< The same, and it may take so long that the client leaves.
};

struct route {
  std::string_view method;
  std::string_view path;
  std::optional<access_level> needs;  ///< Nothing, if it is open to all.
  server::pace pace;
  answer (*handle)(const call&);
};

std::span<const route> data_routes();
std::span<const route> query_routes();
std::span<const route> stream_routes();
std::span<const route> job_routes();
std::span<const route> status_routes();

/// Runs the operations within the caller's bounds, and once only for an `Idempotency-Key`.
/// `extra` adds its precondition and its form of results.
future<receipt> commit(const call& asked, const std::vector<operation>& operations,
                       const apply_options& extra = {});

/// Reads `{"query" or "sql", "from", "vars"}`.
live_query query_in(const members& wanted);

}  // namespace millrace::server
