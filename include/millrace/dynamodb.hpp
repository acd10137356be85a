#pragma once

#include <map>
#include <string>
#include <string_view>

#include "millrace/consumer.hpp"

// To and from the JSON of DynamoDB Streams and AWS Lambda. docs/dynamodb.md has the mapping.
namespace millrace::dynamodb {

/// A value with DynamoDB's types, such as `{"N": "7"}`, and back. Any other shape is MR2004.
json::object to_attribute(const json::value& plain);
json::value from_attribute(const json::value& typed);

/// What a record says beyond the change itself.
struct stream_names {
  /// The key's attribute, by collection. For one that is not here it is "pk".
  std::map<std::string, std::string, std::less<>> keys;
  std::string region = "local";
  std::string account = "000000000000";
};

/// Names each key as the model's documents do.
stream_names names_in(const json::value& model);

json::object to_record(const change_record& source, const stream_names& names = {});

/// `{"Records": [...]}`, as Lambda passes it to a function.
json::object to_lambda_event(const record_batch& batch, const stream_names& names = {});

/// Fails the records that a function's response names, and all of them if it is malformed.
void apply_lambda_response(record_batch& batch, const json::value& response);

/// Reads a Lambda event, or the answer to GetRecords, whose records do not name their `table`.
/// Throws MR2004 for anything else, and for a stream that does not carry both images.
record_batch from_lambda_event(const json::value& event, std::string_view table = {});

/// Runs `handler` on a Lambda event, and returns the response. What it throws passes on. Throws
/// MR0001 if it stages a write, since no checkpoint is there to commit it with.
json::object handle_lambda_event(const batch_handler& handler, const json::value& event,
                                 std::string_view table = {});

}  // namespace millrace::dynamodb
