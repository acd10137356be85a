#include "api/write_budget.hpp"

#include <ctime>

#include <fmt/format.h>
#include <sqlite3.h>

#include "engine/on_exit.hpp"

namespace millrace {
namespace {

constexpr std::size_t few_steps = 8;
constexpr int instructions_between_polls = 200;
constexpr std::size_t rows_per_millisecond = 40;

[[noreturn]] void refuse(std::string_view what,
                         std::string_view remedy =
                             "split it into smaller ones, and remove a large "
                             "tree from its leaves up") {
  throw error{errc::limit_exceeded,
              fmt::format("the transaction {}, and wrote nothing; {}", what, remedy)};
}

// About the length of its text.
std::size_t size_of(const json::value& value) {
  if (value.is_primitive()) return value.is_string() ? value.get_string().size() + 2 : 2;
  std::size_t bytes = 2;
  if (const auto* items = value.if_array())
    for (const auto& item : *items) bytes += size_of(item) + 1;
  else
    for (const auto& member : value.get_object())
      bytes += member.key().size() + size_of(member.value()) + 4;
  return bytes;
}

std::size_t jobs_in(const op::enqueue& job) {
  auto count = 1 + job.after.size();
  for (const auto& parent : job.needs) count += jobs_in(parent);
  return count;
}

}  // namespace

write_budget::write_budget(actor_host& clock, std::optional<transaction_limits> limits)
    : clock_{clock}, limits_{limits} {
  if (limits_) began_ = now();
}

// The thread's own time, so that a busy machine does not get small transactions refused.
std::chrono::nanoseconds write_budget::now() const {
  if (!clock_.has_threads()) return clock_.steady_now().time_since_epoch();
  timespec used{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  return std::chrono::seconds{used.tv_sec} + std::chrono::nanoseconds{used.tv_nsec};
}

bool write_budget::has_time() const {
  return !limits_ || duration_cast<std::chrono::milliseconds>(now() - began_) < limits_->time;
}

void write_budget::require_time() const {
  if (!has_time())
    refuse(fmt::format("would hold up other writers for more than {} ms", limits_->time.count()));
}

void write_budget::require_room(std::size_t bytes) const {
  if (spent_ + bytes <= limits_->bytes) return;
  if (2 * bytes > limits_->bytes)  // A document counts before and after the write.
    refuse(fmt::format("touches a document of about {} bytes, which is over half of the {} that it "
                       "may read and write",
                       bytes, limits_->bytes),
           "keep documents smaller, or raise that limit (the server's writeBytes)");
  refuse(fmt::format("would read and write more than {} bytes of documents", limits_->bytes));
}

void write_budget::spend(const std::optional<json::value>& document) {
  if (!limits_ || !document) return;
  const auto bytes = size_of(*document);
  require_room(bytes);
  spent_ += bytes;
}

void write_budget::rehearse(const row_write& write, const json::value& document) const {
  const auto* patch = std::get_if<row_write::patch>(&write.action);
  if (!limits_ || patch == nullptr) return;
  const auto& steps = patch->steps;
  if (steps.size() <= few_steps &&
      std::ranges::count(steps, patch_verb::copy, &patch_step::verb) == 0)
    return;
  auto copy = document;
  patcher trial;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    if (i > 0) require_time();
    try {
      trial.apply_step(copy, steps[i], i);
    } catch (const error& failure) {
      throw write.target->about(write.key, failure);
    }
  }
  require_room(size_of(copy));
}

write_result write_budget::interrupting(sqlite::connection& db,
                                        query::function_ref<write_result()> write) {
  const auto is_late = [](void* self) {
    return static_cast<const write_budget*>(self)->has_time() ? 0 : 1;
  };
  sqlite3_progress_handler(db.handle(), instructions_between_polls, is_late, this);
  const on_exit stop_polling{[&] { sqlite3_progress_handler(db.handle(), 0, nullptr, nullptr); }};
  try {
    return write();
  } catch (const error& failure) {
    if (failure.details().cause == "SQLITE_INTERRUPT") require_time();
    throw;
  }
}

void require_few_rows(const operation& one, const prepared_write& write,
                      const transaction_limits& limits) {
  const auto* job = std::get_if<op::enqueue>(&one);
  auto rows = job != nullptr ? jobs_in(*job) : 0;
  if (const auto* row = std::get_if<row_write>(&write))
    for (const auto& links : row->links) rows += links.second.size();
  if (std::cmp_greater(rows / rows_per_millisecond, limits.time.count()))
    refuse(fmt::format("has {} jobs or links in one operation", rows));
}

}  // namespace millrace
