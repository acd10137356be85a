#include "actors/jobs/job_editor.hpp"

namespace millrace {

void job_editor::edit(const std::function<void(jobs::job_table&)>& action) {
  if (!random_) random_.emplace(random_seed(host_));
  jobs::job_table queue{writes_.held().db(), host_.now(), *random_};
  action(queue);
  for (const auto& kind : queue.close()) {
    const bool has_ready = kind.count(jobs::phase::ready) > 0;
    has_news_ |= kind.has_news;
    if (!has_ready) offered_.erase(kind.id);
    if (has_ready && kind.has_new_ready) offered_.insert(kind.id);
    if (kind.has_news || (has_ready && kind.has_new_ready)) listener_(kind);
  }
}

write_result job_editor::apply(const prepared_write& write) {
  auto& out = writes_.held();
  if (const auto* row = std::get_if<row_write>(&write)) return out.apply(*row);
  write_result result;
  out.atomically([&] {
    edit([&](jobs::job_table& queue) {
      result.value = jobs::enqueue(queue, std::get<jobs::new_job>(write));
    });
  });
  return result;
}

std::optional<job_state> job_editor::end_attempt(job_lease lease, const jobs::outcome& how,
                                                 std::span<const prepared_write> writes) {
  std::optional<job_state> state;
  edit([&](jobs::job_table& queue) { state = jobs::settle(queue, lease, how); });
  if (state == job_state::done)
    for (const auto& write : writes) apply(write);
  return state;
}

bool job_editor::take_news_for_others() {
  const bool has_news = std::exchange(has_news_, false) || !offered_.empty();
  offered_.clear();
  return has_news;
}

}  // namespace millrace
