#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "millrace/apply_options.hpp"
#include "millrace/change.hpp"
#include "millrace/collection.hpp"
#include "millrace/error.hpp"
#include "millrace/operation.hpp"
#include "millrace/options.hpp"
#include "millrace/unit_of_work.hpp"
#include "millrace/view.hpp"

namespace millrace {

class job_queue;

/// What `store::check` verified, and what it found.
struct check_report {
  std::uint64_t documents = 0;
  std::uint64_t changes = 0;
  std::uint64_t views = 0;
  std::vector<std::string> problems;  ///< The first hundred. Empty if the store is sound.
};

/// `{"name", "position", "lag", "mode", "stalenessMs"}`.
json::object to_object(const view_status& view);

/// One open database. Every method may be called from any thread, and several stores, in one
/// process or many, may have the same file open.
class store {
public:
  /// Checks the model (JD0004, JD0005), creates the tables that are missing, verifies the others
  /// (JD0002), and registers capture and views in the file. It never alters a table.
  static store open(const json::value& model, const options& settings = {});

  explicit store(std::shared_ptr<store_parts> opened);
  store(store&&) noexcept = default;
  store& operator=(store&& other) noexcept;
  ~store();

  /// Finishes every accepted call, brings views up to date, and releases the file. Later calls,
  /// through any handle, throw MR2005. It throws MR2006 from code that the store is running, which
  /// it would wait for. The destructor closes too, and from such code does so in the background.
  /// If a job's handler outlasts its worker's stop, the store still closes, and this throws JD2062.
  void close();

  /// Throws JD2004 if there is none of that name. A view is also a collection, for reading.
  millrace::collection collection(std::string_view name) const;
  millrace::view view(std::string_view name) const;
  millrace::entity entity(std::string_view name) const;

  /// A new one, which tracks nothing yet.
  millrace::unit_of_work unit_of_work() const;

  std::vector<std::string> collections() const;
  std::vector<view_status> views() const;

  /// Waits until each view includes every acknowledged commit, or has failed to advance.
  void catch_up() const;

  /// Background jobs, in millrace/jobs.hpp.
  job_queue jobs() const;

  /// Runs a SELECT, or a query document that reaches a collection as `$.name[*]`. It reads one
  /// snapshot, which inside a transaction includes that transaction's writes.
  cursor query(const json::value& query, const query_options& options = {}) const;
  future<cursor> query_async(json::value query, query_options options = {}) const;

  /// How `query` would run: its SQL, its indexes, and the reason for each residual.
  json::object explain(const json::value& query, const query_options& options = {}) const;

  /// Runs the operations as one transaction. Unlike a callback's, it can share its commit with
  /// other callers, and it never holds the write lock while it validates a new document.
  receipt apply(const std::vector<operation>& operations) const;
  future<receipt> apply_async(const std::vector<operation>& operations) const;

  /// These act for a caller who is held to a profile, on top of the store's own. What its
  /// predicates hide is absent, and a collection that it does not list is JD0011.
  receipt apply(const std::vector<operation>& operations, const apply_options& options) const;
  future<receipt> apply_async(const std::vector<operation>& operations,
                              const apply_options& options) const;
  std::optional<json::value> get(std::string_view name, const json::value& key,
                                 const profile& bounds) const;
  change_page changes(change_query query, const profile& bounds) const;

  /// Runs `body()` once, on this thread, as one transaction, and returns its result once that is
  /// durable. Every call that this thread makes on the store meanwhile joins it, and another
  /// `transaction` nests. A throw undoes its own level and passes on. Other writers wait.
  template <class F>
  std::invoke_result_t<F&> transaction(F&& body) const {
    if constexpr (std::is_void_v<std::invoke_result_t<F&>>) {
      run_transaction(std::ref(body));
    } else {
      std::optional<std::invoke_result_t<F&>> result;
      run_transaction([&] { result.emplace(body()); });
      return *std::move(result);
    }
  }

  /// As `transaction`, with `body` run on one of the store's threads. It keeps its place among
  /// this thread's other writes.
  template <class F>
  future<std::invoke_result_t<F&>> transaction_async(F body) const {
    auto call = std::make_shared<F>(std::move(body));
    if constexpr (std::is_void_v<std::invoke_result_t<F&>>) {
      return start_transaction([call] { (*call)(); });
    } else {
      auto result = std::make_shared<std::optional<std::invoke_result_t<F&>>>();
      return start_transaction([call, result] { result->emplace((*call)()); }).then([result] {
        return std::move(**result);
      });
    }
  }

  /// The position of the last committed change.
  log_position position() const;

  /// A page of the change log. Throws JD2051 for collections that are not captured.
  change_page changes(const change_query& query = {}) const;

  /// Calls `handler` with committed changes, this process's and others'. A slow handler delays only
  /// itself, since the log is its buffer.
  subscription subscribe(change_handler handler, subscribe_options settings = {}) const;

  /// A durable consumer that the file holds. Throws JD2004 if there is none of that name.
  millrace::consumer consumer(std::string_view name) const;
  std::vector<consumer_status> consumers() const;

  /// Follows queries as they change. It does not wait for the first snapshot. Throws their compile
  /// errors, JD0050 if they read what is not captured, JD0051 and JD0052.
  watcher watch(const std::vector<live_query>& queries, const live_options& options = {}) const;

  /// How `watch` would keep `query` current, and which changes it would look at.
  json::object explain_live(const live_query& query, const live_options& options = {}) const;

  /// Verifies the file, every document and the log, and compares each view with its query run
  /// afresh. It reads one snapshot, and does not stop writers.
  check_report check() const;

  /// Sizes, the log, lags, queues, retention, and `"attention"`: a sentence for each thing that
  /// needs it. It reads every page. docs/operations.md lists the members.
  json::object status() const;

  /// How many idempotency keys a repeat would find.
  std::uint64_t receipt_count() const;

  /// Commits a write that changes no data, and so fails as any other write would now.
  future<void> probe_async() const;

  /// A UUID that the file got when it was made. A backup, and a store restored from one, each have
  /// their own. Empty until a writable store has opened the file.
  std::string identity() const;

  /// Copies one snapshot to a new file, without stopping writers. The file appears once it is whole
  /// and durable. Throws MR2004 if it exists.
  void backup(const std::filesystem::path& file) const;

  /// Has this store expire the collections in its `options::retain`, until it closes.
  void start_expiry() const;
  /// Removes all that is due now, in small commits, and returns how many documents that was.
  std::uint64_t expire() const;

  /// Removes the view from the file. Throws JD2004 if there is none, MR2003 while another view or a
  /// consumer reads it, and MR0006 if it holds expired history.
  void drop_view(std::string_view name, data_loss history = data_loss::refuse) const;
  /// Removes the collection's retention rule from the file. Throws JD2004 if it has none.
  void drop_retention(std::string_view collection) const;

  /// What this store and its SQLite can do, and the settings in effect.
  const json::object& capabilities() const;

private:
  friend class emulator;
  friend class inbox;
  friend class outbox;

  void run_transaction(const std::function<void()>& body) const;
  future<void> start_transaction(std::function<void()> body) const;

  detail::handle<store_parts> parts_;
};

}  // namespace millrace
