#include "app/commands/consumers.hpp"

#include <boost/json/value_from.hpp>

#include "app/commands/command_runner.hpp"
#include "app/commands/stop_latch.hpp"
#include "engine/json/writer.hpp"
#include "millrace/dynamodb.hpp"

namespace millrace::app {
namespace {

constexpr std::string_view failures_member = "batchItemFailures";
constexpr std::chrono::seconds time_to_stop{1};

// A command may print anything, but a list of failures must never be overlooked.
void apply_output(record_batch& batch, std::string_view printed) {
  const auto mention = printed.rfind(failures_member);
  if (mention == std::string_view::npos) return;
  auto response = response_in(printed);
  if (!response || to_json(*response).find(failures_member) == std::string::npos)
    return batch.fail_all("the command must print its batchItemFailures last, as JSON");
  auto* failures =
      response->is_object() ? response->get_object().if_contains(failures_member) : nullptr;
  if (failures != nullptr && failures->is_array())
    for (auto& one : failures->get_array())
      if (!one.is_object())
        one = json::object{{"itemIdentifier", one.is_int64() ? json::value(to_json(one)) : one}};
  dynamodb::apply_lambda_response(batch, *response);
}

void apply_outcome(record_batch& batch, const command_outcome& outcome) {
  using enum command_outcome::verdict;
  switch (outcome.how) {
    case succeeded: return apply_output(batch, outcome.output);
    case deferred: return batch.defer(outcome.delay);
    case interrupted: return batch.defer(time_to_stop);
    case failed: return batch.fail_all(outcome.reason);
    case gave_up:  // Failing a larger batch halves it, until the record at fault is alone.
      return batch.records().size() == 1 ? batch.give_up(batch.records().front(), outcome.reason)
                                         : batch.fail_all(outcome.reason);
  }
}

}  // namespace

event_encoder encoder_for(event_format format, const json::value& model) {
  if (format == event_format::millrace)
    return [](const change_record& record) { return to_event(record); };
  return [names = dynamodb::names_in(model)](const change_record& record) {
    return dynamodb::to_record(record, names);
  };
}

log_position list_changes(const store& db, change_query query, const event_encoder& encode,
                          output& out) {
  auto page = db.changes(query);
  for (const auto end = page.head;; page = db.changes(query)) {
    for (auto& next : page.changes)
      if (next.position <= end) out.write(encode(to_record(std::move(next))));
    out.flush();
    if (page.position >= end) return end;
    query.after = page.position;
  }
}

void follow_changes(const store& db, const change_query& query, const event_encoder& encode,
                    output& out) {
  stop_latch outcome;
  const auto following = db.subscribe(
      [&](std::span<const change> changes) {
        for (const auto& next : changes) out.write(encode(to_record(next)));
        out.flush();
      },
      {.after = list_changes(db, query, encode, out),
       .from = query.from,
       .batch_size = query.limit,
       .on_error = [&](std::exception_ptr failure) { outcome.end(std::move(failure)); }});
  std::rethrow_exception(outcome.wait({}));
}

json::object to_object(const consumer_status& status) {
  json::object item{{"name", status.name},
                    {"state", status.state},
                    {"position", status.position},
                    {"lag", status.lag},
                    {"deadLetters", status.dead_letters}};
  item["checkpoints"] = json::value_from(status.checkpoints);
  return item;
}

json::object to_object(const dead_letter& letter, const consumer_status& owner) {
  json::object item{{"consumer", owner.name},
                    {"id", letter.id},
                    {"attempts", letter.attempts},
                    {"reason", letter.reason},
                    {"redriving", letter.redriving}};
  item["record"] = to_event(letter.record);
  return item;
}

void write_status(const consumer_status& status, output& out) {
  out.write(to_object(status));
}

void list_dead_letters(const store& db, const std::string& name, output& out) {
  const auto source = db.consumer(name);
  const auto owner = source.status();
  for (auto page = source.dead_letters(); !page.empty(); page = source.dead_letters(page.back().id))
    for (const auto& letter : page) out.write(to_object(letter, owner));
}

batch_handler command_handler(const config& settings, const std::string& name,
                              const std::stop_token& stopping, std::stop_token cancel,
                              std::function<void(std::exception_ptr)> on_error) {
  const auto& wanted = settings.consumers.at(name);
  return [runner = command_runner{wanted.command, stopping},
          list = wanted.format == event_format::dynamodb ? "Records" : "records",
          encode = encoder_for(wanted.format, settings.model), stopping, cancel = std::move(cancel),
          on_error = std::move(on_error)](record_batch& batch) {
    if (stopping.stop_requested()) return batch.defer(time_to_stop);
    json::value event;
    auto& records = event.emplace_object()[list].emplace_array();
    for (const auto& record : batch) records.emplace_back(encode(record));
    command_outcome outcome;
    try {
      outcome = runner.run(to_json(event) + '\n', cancel);
    } catch (const error&) {
      on_error(std::current_exception());
      return batch.defer(time_to_stop);
    }
    apply_outcome(batch, outcome);
  };
}

}  // namespace millrace::app
