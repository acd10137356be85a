#pragma once

#include <memory>
#include <string>

namespace millrace {

/// What has happened to the file.
struct file_news {
  bool committed = false;
  bool changed_jobs = false;  ///< In a way that concerns the workers of other stores.
};

/// How the stores that have one database open wake each other, in one process or many.
class shared_signal {
public:
  virtual ~shared_signal() = default;

  /// Says that this store has committed.
  virtual void raise(bool changed_jobs) = 0;

  /// For one task: waits for other stores' news since the last call. Gives none once interrupted.
  virtual file_news wait() = 0;
  virtual void interrupt() = 0;
};

/// Counters in a mapped file beside `database`, and a futex. Null if that file cannot be shared.
std::unique_ptr<shared_signal> open_mapped_signal(const std::string& database);

}  // namespace millrace
