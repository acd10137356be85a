#include "millrace/dynamodb.hpp"

#include "millrace/emulator.hpp"
#include "tests/app/cli/process.hpp"
#include "tests/support/shop.hpp"

namespace millrace::test {
namespace {

using namespace std::chrono_literals;

const json::value lambda_event = R"({"Records": [
  {"eventName": "INSERT", "eventSourceARN": "arn:aws:dynamodb:eu-west-1:1:table/pets/stream/2024",
   "dynamodb": {"SequenceNumber": "999999999999999999999", "ApproximateCreationDateTime": 1.5,
                "Keys": {"id": {"N": "7"}}, "NewImage": {"id": {"N": "7"}}}},
  {"eventName": "REMOVE",
   "dynamodb": {"SequenceNumber": "01000000000000000000000",
                "Keys": {"a": {"S": "x"}, "b": {"N": "2"}}, "OldImage": {"a": {"S": "x"}}}}]})"_json;

TEST_CASE("values take DynamoDB's types, and come back exactly") {
  const auto plain = R"({"a": [9007199254740993, 0.1, "", true, null, {}, []]})"_json;
  const auto typed = R"({"M": {"a": {"L": [{"N": "9007199254740993"}, {"N": "0.1"}, {"S": ""},
                         {"BOOL": true}, {"NULL": true}, {"M": {}}, {"L": []}]}}})"_json;
  CHECK(dynamodb::to_attribute(plain) == typed);
  CHECK(dynamodb::from_attribute(typed) == plain);
  CHECK(dynamodb::from_attribute(R"({"L": [{"SS": ["a"]}, {"NS": ["+1", "-2.5e1"]}, {"B": "AQ=="},
                                           {"N": "123456789012345678901"}]})"_json) ==
        R"([["a"], [1, -25.0], "AQ==", "123456789012345678901"])"_json);
  for (const auto all = R"([1, {}, {"S": 1}, {"N": 1}, {"N": ""}, {"N": "nan"}, {"N": "1e999"},
           {"X": []}, {"S": "a", "N": "1"}, {"NULL": false}, {"SS": [1]}, {"M": []}])"_json;
       const auto& bad : all.as_array())
    CHECK(CODE_OF(dynamodb::from_attribute(bad)) == "MR2004");
}

TEST_CASE("a number that a double would round keeps its digits") {
  const auto plain = [](const char* digits) {
    return dynamodb::from_attribute(json::object{{"N", digits}});
  };
  for (const auto* digits : {"1.000000000000000001", "9007199254740993.5", "9007199254740993.0",
                             "-1.2345678901234567890123456789012345678E+100"})
    CHECK(plain(digits) == digits);
  CHECK(json::array{plain("19.990"), plain("-.5"), plain("1E+3"), plain("1e-130"), plain("0.00")} ==
        R"([19.99, -0.5, 1000, 1e-130, 0])"_json);
}

TEST_CASE("a MODIFY is left out only if DynamoDB would see no change") {
  const auto is_delivered = [](std::string_view before, std::string_view after) {
    auto event = R"({"Records": [{"eventName": "MODIFY", "dynamodb": {
      "SequenceNumber": "1", "Keys": {"id": {"S": "a"}}}}]})"_json;
    event.at_pointer("/Records/0/dynamodb").as_object()["OldImage"] =
        json::object{{"x", parse_json(before)}};
    event.at_pointer("/Records/0/dynamodb").as_object()["NewImage"] =
        json::object{{"x", parse_json(after)}};
    return !dynamodb::from_lambda_event(event).records().empty();
  };
  CHECK(is_delivered(R"({"N": "1.000000000000000001"})", R"({"N": "1.000000000000000002"})"));
  CHECK(is_delivered(R"({"NS": ["0.10000000000000000001"]})", R"({"NS": ["0.1"]})"));
  CHECK(is_delivered(R"({"S": "AQ=="})", R"({"B": "AQ=="})"));
  CHECK(is_delivered(R"({"SS": ["a"]})", R"({"L": [{"S": "a"}]})"));
  CHECK(is_delivered(R"({"N": "15"})", R"({"N": "1.5"})"));
  CHECK_FALSE(is_delivered(R"({"NS": ["1.50", "200"]})", R"({"NS": ["2e2", "1.5"]})"));
}

TEST_CASE("an expiry is marked as Lambda spells it, and as GetRecords does") {
  const auto is_expired = [](std::string_view identity) {
    auto event = R"({"Records": [{"eventName": "REMOVE", "dynamodb": {"SequenceNumber": "1",
      "Keys": {"id": {"S": "a"}}, "OldImage": {"id": {"S": "a"}}}}]})"_json;
    event.at_pointer("/Records/0").as_object()["userIdentity"] = parse_json(identity);
    return dynamodb::from_lambda_event(event).records().at(0).expired;
  };
  CHECK(is_expired(R"({"type": "Service", "principalId": "dynamodb.amazonaws.com"})"));
  CHECK(is_expired(R"({"PrincipalId": "dynamodb.amazonaws.com", "Type": "Service"})"));
  CHECK_FALSE(is_expired(R"({"PrincipalId": "someone", "Type": "Service"})"));
  CHECK_FALSE(is_expired("null"));
}

TEST_CASE("a change becomes a stream record, and comes back") {
  const auto source = to_record({.position = 12,
                                 .time = timestamp{90'000ms},
                                 .collection = "orders",
                                 .key = "a",
                                 .old_image = order("a", 1),
                                 .new_image = order("a", 2)});
  const json::value event =
      dynamodb::to_lambda_event(record_batch{{source}}, dynamodb::names_in(shop_model()));
  CHECK(event.at_pointer("/Records/0/eventSource") == "aws:dynamodb");
  CHECK(event.at_pointer("/Records/0/dynamodb") == R"({
    "ApproximateCreationDateTime": 90, "Keys": {"id": {"S": "a"}}, "SizeBytes": 43,
    "OldImage": {"id": {"S": "a"}, "total": {"N": "1"}}, "SequenceNumber": "000000000000000000012",
    "NewImage": {"id": {"S": "a"}, "total": {"N": "2"}},
    "StreamViewType": "NEW_AND_OLD_IMAGES"})"_json);
  const change back = dynamodb::from_lambda_event(event).records().at(0);
  CHECK(to_event(back) == to_event(source));
}

TEST_CASE("a handler's failures go back to Lambda under Lambda's own numbers") {
  const auto response_to = [](const batch_handler& handler) {
    return to_json(dynamodb::handle_lambda_event(handler, lambda_event).at("batchItemFailures"));
  };
  CHECK(response_to([](record_batch& batch) {
          const auto& records = batch.records();
          CHECK((records[0].collection == "pets" && records[0].time == timestamp{1500ms}));
          CHECK((records[0].key == 7 && records[1].key == R"({"a": "x", "b": 2})"_json));
          CHECK(records[0].sequence_number < records[1].sequence_number);
        }) == "[]");
  CHECK(response_to([](record_batch& batch) { batch.fail(batch.records()[1]); }) ==
        R"([{"itemIdentifier":"01000000000000000000000"}])");
  CHECK(response_to([](record_batch& batch) { batch.fail("5"); }) ==
        R"([{"itemIdentifier":"999999999999999999999"}])");
  CHECK(CODE_OF(response_to([](auto& batch) { batch.stage(op::insert{"notes", 1}); })) == "MR0001");
}

TEST_CASE("a Lambda function's response is read as Lambda reads it") {
  const auto outcome_of = [](const std::string& failures) {
    record_batch batch{{to_record({.position = 1}), to_record({.position = 2})}};
    dynamodb::apply_lambda_response(batch,
                                    parse_json(R"({"batchItemFailures": )" + failures + "}"));
    return batch.whole_failure() ? 2U : batch.failures().size();
  };
  CHECK((outcome_of("null") == 0 && outcome_of("[]") == 0));
  CHECK(outcome_of(R"([{"itemIdentifier": "000000000000000000002"}])") == 1);
  for (const auto* item : {R"({"itemIdentifier": ""})", R"({"itemIdentifier": null})",
                           R"({"id": "2"})", R"({"itemIdentifier": "3"})"})
    CHECK(outcome_of(std::string{"["} + item + "]") == 2);
}

TEST_CASE("an event that lacks a part is refused") {
  for (const auto* part : {"SequenceNumber", "Keys", "NewImage"}) {
    auto event = lambda_event;
    event.at("Records").at(0).at("dynamodb").as_object().erase(part);
    CHECK(CODE_OF(dynamodb::from_lambda_event(event)) == "MR2004");
  }
  CHECK(CODE_OF(dynamodb::from_lambda_event(json::array{})) == "MR2004");
}

TEST_CASE("one handler runs unchanged on our stream and on moto's") {
  const std::string python = MILLRACE_SOURCE_DIR "/.deps/moto/bin/python";
  if (!std::filesystem::exists(python)) return skip("moto, which `./dev test` installs");

  json::array heard;
  const batch_handler handler = [&](record_batch& batch) {
    for (const auto& record : batch)
      heard.push_back(json::array{record.collection, record.key, record.old_image.value_or(nullptr),
                                  record.new_image.value_or(nullptr)});
  };
  const auto writes = R"([
    {"id": "a", "total": 5}, {"id": "b", "total": 9007199254740993}, {"id": "a", "total": 5},
    {"id": "a", "total": 7.25, "lines": [{"sku": "é", "gift": true}, null]}, "b", "c"])"_json;

  const emulator ours{shop_model(), {.models = {"orders"}, .shard_count = 1}};
  ours.subscribe(handler);
  std::string requests;
  for (const auto& write : writes.as_array()) {
    const auto orders = ours.db().collection("orders");
    write.is_object() ? void(orders.put(write)) : void(orders.remove(write));
    const auto item =
        dynamodb::to_attribute(write.is_object() ? write : json::value{{"id", write}});
    requests += (write.is_object() ? R"(["PutItem", {"Item": )" : R"(["DeleteItem", {"Key": )") +
                to_json(item.at("M")) + "}]\n";
  }
  ours.flush();
  const auto from_ours = std::exchange(heard, {});
  CHECK(from_ours.size() == 4);

  const temp_dir dir;
  const auto moto =
      process{{python, MILLRACE_SOURCE_DIR "/tests/cdc/delivery/moto_stream.py"}, dir.path()}
          .finish(requests);
  INFO(moto.out << moto.err);
  REQUIRE(moto.status == 0);
  const auto response = dynamodb::handle_lambda_event(handler, parse_json(moto.out), "orders");
  CHECK(response == R"({"batchItemFailures": []})"_json);
  CHECK(heard == from_ours);
}

}  // namespace
}  // namespace millrace::test
