#pragma once

#include <chrono>
#include <span>

#include "config/server.hpp"
#include "millrace/apply_options.hpp"
#include "millrace/operation.hpp"

namespace millrace::server {

/// Whoever presented a token, and what that lets them do. Each `require` throws MR2017.
class caller {
public:
  /// An end user is restricted whatever the grant says.
  caller(std::string id, grant granted, bool is_end_user = false);

  /// Keeps idempotency keys and quotas apart.
  const std::string& id() const { return id_; }
  bool is_admin() const { return granted_.access == access_level::admin; }
  /// Whether only what is granted by name is open.
  bool is_restricted() const { return restricted_; }

  /// The profile for reads that may use these variables. An admin has none.
  std::optional<profile> reading(const json::object& variables = {}) const;

  /// The bounds on these writes. Throws if any is closed to this caller.
  apply_options writing(std::span<const operation> operations) const;

  bool may_read(std::string_view name) const;
  bool may_work(std::string_view kind) const;
  void require(access_level least) const;
  void require_unrestricted() const;
  void require_readable(std::string_view name) const;
  void require_kind(std::string_view kind) const;

  std::optional<std::chrono::system_clock::time_point> expires;

private:
  void require_enqueue(const op::enqueue& job) const;
  bool may_write(const std::string& name) const;

  std::string id_;
  grant granted_;
  bool restricted_;
};

}  // namespace millrace::server
