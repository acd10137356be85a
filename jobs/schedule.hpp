#pragma once

#include "jobs/cron.hpp"
#include "millrace/job_definition.hpp"

namespace millrace::jobs {

/// A `job_schedule` that has been checked.
class schedule {
public:
  /// Throws MR0001, with the member at fault as its path.
  explicit schedule(job_schedule defined);

  /// To and from the text that the file holds.
  std::string encode() const;
  static schedule decode(std::string_view text);

  const job_schedule& defined() const { return defined_; }
  timestamp next(timestamp after) const;

private:
  job_schedule defined_;
  std::optional<cron> cron_;
  cctz::time_zone zone_;
};

}  // namespace millrace::jobs
