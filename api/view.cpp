#include "api/runtime.hpp"
#include "cdc/log/log_reads.hpp"
#include "millrace/store.hpp"

namespace millrace {

view store::view(std::string_view name) const {
  const auto pass = runtime_->enter();
  runtime_->views().require_known(name);
  return {runtime_, std::string{name}};
}

std::vector<view_status> store::views() const {
  const auto pass = runtime_->enter();
  return runtime_->views().statuses();
}

void store::catch_up() const {
  const auto pass = runtime_->enter_between_transactions("catch_up");
  runtime_->require_may_block();
  runtime_->views().reload();
  runtime_->views().catch_up(runtime_->read(read_head));
}

view::view(std::shared_ptr<runtime> store, std::string name)
    : runtime_{std::move(store)}, name_{std::move(name)} {}

view_rows view::read(const view_read_options& options) const {
  const auto pass = runtime_->enter();
  return runtime_->views().read(name_, options);
}

future<view_rows> view::read_async(const view_read_options& options) const {
  return runtime_->query_async(
      [&views = runtime_->views(), name = name_, options] { return views.read(name, options); },
      !options.stale);
}

std::vector<error> view::skipped() const {
  const auto pass = runtime_->enter();
  return runtime_->views().skipped(name_);
}

json::object view::explain() const {
  const auto pass = runtime_->enter();
  return runtime_->views().explain(name_);
}

json::array view::rows() const {
  return read().rows.to_array();
}

}  // namespace millrace
