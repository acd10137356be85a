#pragma once

#include <stop_token>

#include "app/commands/output.hpp"
#include "config/config.hpp"
#include "millrace/store.hpp"

// What the program does with the change stream.
namespace millrace::app {

/// Turns a record into the JSON that users get.
using event_encoder = std::function<json::object(const change_record&)>;
event_encoder encoder_for(event_format format, const json::value& model);

/// Writes change events, up to where the log ended when it began, and returns that position.
log_position list_changes(const store& db, change_query query, const event_encoder& encode,
                          output& out);

/// As `list_changes`, and then writes each new change, until the output throws.
void follow_changes(const store& db, const change_query& query, const event_encoder& encode,
                    output& out);

json::object to_object(const consumer_status& status);
json::object to_object(const dead_letter& letter, const consumer_status& owner);

/// Writes `{"name", "state", "position", "lag", "deadLetters", "checkpoints"}`.
void write_status(const consumer_status& status, output& out);

/// Writes `{"consumer", "id", "attempts", "reason", "redriving", "record"}` for each.
void list_dead_letters(const store& db, const std::string& name, output& out);

/// A handler that gives each batch to the named consumer's command. Once `stopping`, it starts no
/// command, and `cancel` ends those that run. A batch spends no retry if it fails during a stop, or
/// if its command cannot start, which is reported to `on_error`.
batch_handler command_handler(const config& settings, const std::string& name,
                              const std::stop_token& stopping, std::stop_token cancel,
                              std::function<void(std::exception_ptr)> on_error);

}  // namespace millrace::app
