#pragma once

#include "app/server/caller.hpp"
#include "millrace/error.hpp"
#include "millrace/jobs.hpp"

// What a restricted caller is told of a failure. Every error leaves the server through here. The
// store has already removed what its views' failures quote; this removes what no profile covers.
namespace millrace::server {

/// `who` is null before a token is known, when nothing has been read.
error redacted(const error& failure, const caller* who);

/// A job's handler reads and writes as an admin, so the store's errors in it can quote anything.
job_info redacted(job_info job, const caller& who);

}  // namespace millrace::server
