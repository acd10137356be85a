#include "app/server/redaction.hpp"

#include <fmt/format.h>

namespace millrace::server {
namespace {

constexpr std::string_view withheld = "the details are closed to this token";

// These tell of the file, or of work that was not this caller's.
bool is_about_store(const error& failure) {
  switch (failure.code()) {
    case errc::database: return !failure.details().cause.starts_with("SQLITE_CONSTRAINT");
    case errc::corrupt_log:
    case errc::outcome_unknown:
    case errc::view_behind: return true;
    default: return false;
  }
}

// An error that only refuses a name is safe to show, since it quotes only the request.
bool is_about_closed_data(const error& failure, const caller& who) {
  const auto& collection = failure.details().collection;
  return !collection.empty() && !who.may_read(collection) &&
         failure.code() != errc::profile_refused && failure.code() != errc::unknown_collection;
}

// Cuts a job's failure reason at the first store error, which starts "CODE: ". The text before it
// is the worker's own.
std::string without_store_error(std::string reason) {
  for (const auto id : error_ids())
    if (reason.find(fmt::format("{}: ", id)) != reason.npos)
      reason = fmt::format("{}{}: {}", reason.substr(0, reason.find(id)), id, withheld);
  return reason;
}

}  // namespace

error redacted(const error& failure, const caller* who) {
  if (who == nullptr || !who->is_restricted()) return failure;
  if (!is_about_store(failure) && !is_about_closed_data(failure, *who)) return failure;
  const auto* what = failure.code() == errc::outcome_unknown
                         ? "the commit may or may not have happened"
                     : failure.code() == errc::view_behind ? "a view is behind"
                                                           : "the store failed";
  return {
      failure.code(), fmt::format("{}; {}", what, withheld), {.cause = failure.details().cause}};
}

job_info redacted(job_info job, const caller& who) {
  if (!who.is_restricted()) return job;
  for (auto& one : job.errors) {
    auto& reason = one.at("reason");
    reason = without_store_error(std::string{reason.as_string()});
  }
  return job;
}

}  // namespace millrace::server
