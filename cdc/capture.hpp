#pragma once

#include <exception>
#include <vector>

#include "cdc/log_buffer.hpp"
#include "engine/collection/document_table.hpp"

namespace millrace {

/// Copies each change to a captured table into a log buffer, through SQLite's preupdate hook,
/// which sees both images and sees cascades.
class capture {
public:
  capture(sqlite::connection& db, log_buffer& into) : db_{db}, buffer_{into} {}
  capture(const capture&) = delete;
  capture& operator=(const capture&) = delete;
  ~capture() {
    if (!watched_.empty()) watch({});
  }

  /// Captures exactly these tables from now on.
  void watch(const std::vector<const document_table*>& tables);

  /// What stopped a change from being recorded since the last call, if anything did.
  std::exception_ptr take_failure() { return std::exchange(failure_, nullptr); }

private:
  struct watched {
    const collection_model* model;
    int key_column;
    int doc_column;
  };

  void record(int action, std::string_view table_name, std::int64_t rowid);

  sqlite::connection& db_;
  log_buffer& buffer_;
  std::vector<watched> watched_;
  std::exception_ptr failure_;
};

}  // namespace millrace
