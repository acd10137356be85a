#include "actors/store_parts.hpp"
#include "cdc/log/log_reads.hpp"
#include "millrace/store.hpp"

namespace millrace {

view store::view(std::string_view name) const {
  const auto call = parts_->calls.enter();
  parts_->views.require_known(name);
  return {parts_, std::string{name}};
}

std::vector<view_status> store::views() const {
  const auto call = parts_->calls.enter();
  return parts_->views.statuses();
}

void store::catch_up() const {
  const auto call = parts_->calls.enter_between_transactions("catch_up");
  parts_->calls.require_may_block();
  parts_->views.reload();
  parts_->views.catch_up(parts_->reads.read(read_head));
}

view::view(std::shared_ptr<store_parts> store, std::string name)
    : parts_{std::move(store)}, name_{std::move(name)} {}

view_rows view::read(const view_read_options& options) const {
  const auto call = parts_->calls.enter();
  return parts_->views.read(name_, options);
}

future<view_rows> view::read_async(const view_read_options& options) const {
  return parts_->queries.run(
      [&views = parts_->views, name = name_, options] { return views.read(name, options); },
      !options.stale);
}

std::vector<error> view::skipped() const {
  const auto call = parts_->calls.enter();
  return parts_->views.skipped(name_);
}

json::object view::explain() const {
  const auto call = parts_->calls.enter();
  return parts_->views.explain(name_);
}

json::array view::rows() const {
  return read().rows.to_array();
}

}  // namespace millrace
