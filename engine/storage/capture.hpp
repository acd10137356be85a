#pragma once

#include <exception>
#include <vector>

#include "engine/documents/document_table.hpp"
#include "engine/storage/log_buffer.hpp"
#include "engine/storage/removals.hpp"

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

  struct target {
    const collection_model* model;
    bool is_logged;  ///< If not, only its removals are noted.
  };

  /// Watches exactly these tables from now on.
  void watch(const std::vector<target>& tables);

  /// The rows that have been removed, logged or not.
  removals::recorder& removed() { return removed_; }

  /// While this is on, changes are marked as expiry.
  void set_expiring(bool on) { expiring_ = on; }

  /// Starts a list of the rows that are inserted or updated in `table`, which `take_written` ends.
  void list_written(const collection_model& table) { written_table_ = &table; }
  std::vector<std::int64_t> take_written() {
    written_table_ = nullptr;
    return std::exchange(written_, {});
  }

  /// What stopped a change from being recorded since the last call, if anything did.
  std::exception_ptr take_failure() { return std::exchange(failure_, nullptr); }

private:
  struct watched {
    const collection_model* model;
    bool is_logged;
    int key_column;
    int doc_column;
    std::vector<int> columns;  // Where the table has each of an entity's columns.
  };

  void record(int action, std::string_view table_name, std::int64_t rowid);
  std::string_view image(const watched& source, bool is_new);

  sqlite::connection& db_;
  log_buffer& buffer_;
  std::vector<watched> watched_;
  std::string old_image_;  // An entity's images are put together in these.
  std::string new_image_;
  removals::recorder removed_;
  std::exception_ptr failure_;
  bool expiring_ = false;
  const collection_model* written_table_ = nullptr;
  std::vector<std::int64_t> written_;
};

}  // namespace millrace
