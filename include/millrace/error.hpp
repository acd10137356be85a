#pragma once

#include <exception>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "millrace/json.hpp"

namespace millrace {

/// Every condition to branch on. docs/errors.md describes each.
enum class errc {
  sqlite_too_old,            // JD0001
  model_drift,               // JD0002
  bad_index_path,            // JD0004
  bad_model,                 // JD0005
  residual_refused,          // JD0010
  profile_refused,           // JD0011
  queue_timeout,             // JD0012
  unknown_directive,         // JD0030
  relation_conflict,         // JD0031
  bad_load,                  // JD0032
  save_cycle,                // JD0040
  live_needs_capture,        // JD0050
  not_incremental,           // JD0051
  too_many_live_queries,     // JD0052
  key_exists,                // JD2001
  bad_key,                   // JD2002
  invalid_document,          // JD2003
  unknown_collection,        // JD2004
  database,                  // JD2005
  no_such_document,          // JD2006
  too_many_rows,             // JD2007
  version_conflict,          // JD2040
  corrupt_log,               // JD2050
  capture_off,               // JD2051
  live_too_large,            // JD2060
  handlers_in_flight,        // JD2062
  patch_shape,               // JP0001
  patch_op,                  // JP0002
  patch_pointer,             // JP0003
  patch_value,               // JP0004
  patch_move_into_self,      // JP0005
  patch_no_target,           // JP2001
  patch_bad_index,           // JP2002
  patch_removes_root,        // JP2003
  patch_test_failed,         // JP2004
  query_mixed_keys,          // JQ0001
  query_unknown_operator,    // JQ0002
  query_bad_phrase,          // JQ0003
  query_bad_path,            // JQ0004
  query_unknown_variable,    // JQ0005
  query_bad_version,         // JQ0006
  query_duplicate_variable,  // JQ0007
  query_no_validator,        // JQ0008
  query_bad_schema,          // JQ0009
  query_unknown_function,    // JQ0010
  query_too_deep,            // JQ0011
  query_type,                // JQ2001
  query_division_by_zero,    // JQ2002
  query_not_boolean,         // JQ2003
  query_bad_map_key,         // JQ2004
  query_incomparable,        // JQ2005
  query_unbound_variable,    // JQ2006
  query_too_large,           // JQ2007
  query_assertion,           // JQ2008
  query_limit,               // JQ2009
  query_function_threw,      // JQ2010
  bad_option,                // MR0001
  newer_format,              // MR0002
  bad_sql,                   // MR0003
  unknown_member,            // MR0004
  bad_migration,             // MR0005
  data_loss,                 // MR0006
  bad_json,                  // MR2001
  limit_exceeded,            // MR2002
  bad_operation,             // MR2003
  bad_input,                 // MR2004
  closed,                    // MR2005
  would_deadlock,            // MR2006
  outcome_unknown,           // MR2007
  view_behind,               // MR2008
  log_trimmed,               // MR2009
  superseded,                // MR2010
  timeout,                   // MR2011
  cancelled,                 // MR2012
  check_failed,              // MR2013
  bad_conversion,            // MR2014
  expired,                   // MR2015
  unauthorized,              // MR2016
  forbidden,                 // MR2017
  overloaded,                // MR2018
  transport,                 // MR2019
  lease_lost,                // MR2020
  no_such_job,               // MR2021
  wrong_job_state,           // MR2022
};

/// The stable identifiers, such as "JD2001", in the order of `errc`.
std::span<const std::string_view> error_ids() noexcept;

/// What is known about a failure. Members that do not apply are empty.
struct error_details {
  std::optional<std::string> doc_path;  ///< A JSON Pointer into the model, query or patch.
  std::string collection;
  std::optional<json::value> key;
  json::array errors;  ///< The validator's findings.
  std::string cause;   ///< The underlying library's own words, such as "SQLITE_FULL".
};

/// The one exception type that Millrace throws. `what()` is the code, the reason and the place.
class error : public std::exception {
public:
  error(errc code, std::string reason, error_details details = {});
  /// There is no move, so one that has been moved from is still whole.
  error(const error&) = default;
  error& operator=(const error&) = default;

  errc code() const noexcept;
  std::string_view id() const noexcept;
  const std::string& reason() const noexcept;
  const error_details& details() const noexcept;
  const char* what() const noexcept override;

  /// `{"code", "message", "reason"}`, and each detail that is set.
  json::object to_object() const;

  /// The inverse of `to_object`.
  static error from_object(const json::object& object);

private:
  struct state;
  std::shared_ptr<const state> state_;  // Shared, so that copying never throws.
};

}  // namespace millrace
