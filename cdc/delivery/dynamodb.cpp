#include "millrace/dynamodb.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>

#include <fmt/format.h>

#include "engine/json/writer.hpp"
#include "engine/storage/log_format.hpp"

namespace millrace::dynamodb {
namespace {

// The identity that DynamoDB gives to a removal by time to live.
constexpr std::string_view expiry_type = "Service";
constexpr std::string_view expiry_principal = "dynamodb.amazonaws.com";

constexpr std::size_t fewest_digits = 21;
constexpr std::size_t most_digits = 40;
constexpr double last_second = 253'402'300'799;  // Of the year 9999.

[[noreturn]] void refuse(std::string_view expected, const json::value& found) {
  throw error{errc::bad_input, fmt::format("expected {}, but found {}", expected, excerpt(found))};
}

// Null if it is absent.
const json::value& member(const json::value& of, std::string_view name) {
  static const json::value absent;
  const auto* found = of.is_object() ? of.get_object().if_contains(name) : nullptr;
  return found != nullptr ? *found : absent;
}

std::string_view text_of(const json::value& value) {
  return value.is_string() ? std::string_view{value.get_string()} : "";
}

bool is_digits(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

template <class Number>
std::optional<Number> parse(std::string_view text) {
  Number number{};
  const auto [end, failure] = std::from_chars(text.begin(), text.end(), number);
  return failure == std::errc{} && end == text.end() ? std::optional{number} : std::nullopt;
}

// One spelling for each decimal, as "-0.125e2" for -12.50. `text` is known to be a number.
std::string normal_form(std::string_view text) {
  const auto mantissa = text.substr(0, text.find_first_of("eE"));
  std::string digits;
  std::ranges::copy_if(mantissa, back_inserter(digits),
                       [](char c) { return c >= '0' && c <= '9'; });
  const auto first = digits.find_first_not_of('0');
  if (first == std::string::npos) return "0";
  auto power = text.substr(std::min(text.size(), mantissa.size() + 1));
  if (power.starts_with('+')) power.remove_prefix(1);
  const auto fraction = mantissa.substr(std::min(mantissa.find('.'), mantissa.size() - 1) + 1);
  return fmt::format("{}0.{}e{}", text.starts_with('-') ? "-" : "",
                     digits.substr(first, digits.find_last_not_of('0') + 1 - first),
                     parse<std::int64_t>(power).value_or(0) + std::ssize(digits) -
                         std::ssize(fraction) - static_cast<std::int64_t>(first));
}

// DynamoDB keeps 38 digits. A number that a JSON value cannot hold exactly stays text.
json::value number_from(const json::value& typed) {
  auto text = text_of(typed);
  if (text.starts_with('+')) text.remove_prefix(1);
  if (const auto whole = parse<std::int64_t>(text)) return *whole;
  const auto real = parse<double>(text);
  if (!real || !std::isfinite(*real)) refuse("a DynamoDB number", typed);
  const auto printed = to_json(*real);
  const bool is_long_integer = is_digits(text.substr(text.starts_with('-') ? 1 : 0));
  if (is_long_integer || normal_form(printed) != normal_form(text)) return json::string_view{text};
  return parse_json(printed);  // So that 1e3 is an integer, as in any document.
}

// Gives each number one spelling and each set one order, so that attributes can be compared. Plain
// values would confuse strings with numbers or bytes, and sets with lists. `typed` must be valid.
json::value normalised(json::value typed) {
  const std::string_view type = typed.get_object().begin()->key();
  auto& value = typed.get_object().begin()->value();
  if (type == "N") value = normal_form(text_of(value));
  if (type == "M")
    for (auto& one : value.get_object()) one.value() = normalised(std::move(one.value()));
  if (auto* items = value.if_array()) {
    for (auto& item : *items)
      item = normalised(type == "L" ? item : json::value(json::object{{type.substr(0, 1), item}}));
    if (type != "L") std::ranges::sort(*items, {}, [](const auto& item) { return to_json(item); });
  }
  return typed;
}

// DynamoDB reports no record for a write that changes nothing, but its emulators do.
bool changes_nothing(const json::value& record) {
  const auto image = [&](std::string_view name) {
    return normalised(json::object{{"M", member(member(record, "dynamodb"), name)}});
  };
  return member(record, "eventName") == "MODIFY" &&
         json_equal(image("OldImage"), image("NewImage"));
}

// Lambda starts these names in lower case, and GetRecords in upper case.
bool is_expiry(const json::value& identity) {
  const auto either = [&](std::string_view lambda, std::string_view api) {
    return text_of(member(identity, member(identity, lambda).is_null() ? api : lambda));
  };
  return either("type", "Type") == expiry_type &&
         either("principalId", "PrincipalId") == expiry_principal;
}

json::object to_item(const json::value& document) {
  json::object item;
  if (!document.is_object()) {
    item["value"] = to_attribute(document);
    return item;
  }
  for (const auto& one : document.get_object()) item[one.key()] = to_attribute(one.value());
  return item;
}

json::object from_item(const json::value& item) {
  if (!item.is_object()) refuse("a map of DynamoDB attributes", item);
  json::object document;
  for (const auto& one : item.get_object()) document[one.key()] = from_attribute(one.value());
  return document;
}

std::string padded(std::string_view digits, std::size_t width) {
  return fmt::format("{:0>{}}", digits, width);
}

std::string table_of(const json::value& record, std::string_view otherwise) {
  constexpr std::string_view mark = ":table/";
  const auto arn = text_of(member(record, "eventSourceARN"));
  const auto at = arn.find(mark);
  if (at == std::string_view::npos) return std::string{otherwise};
  const auto rest = arn.substr(at + mark.size());
  return std::string{rest.substr(0, rest.find('/'))};
}

timestamp time_from(const json::value& seconds) {
  if (seconds.is_null()) return {};
  if (!seconds.is_number() || std::abs(seconds.to_number<double>()) > last_second)
    refuse("a time in seconds", seconds);
  return timestamp{std::chrono::milliseconds{std::llround(seconds.to_number<double>() * 1000)}};
}

json::value image_from(const json::value& body, std::string_view name) {
  const auto& image = member(body, name);
  if (image.is_null() || image == json::object{})
    throw error{
        errc::bad_input,
        fmt::format("a record has no {}; set the stream's view to NEW_AND_OLD_IMAGES", name)};
  return from_item(image);
}

const json::value& sequence_number_of(const json::value& record) {
  return member(member(record, "dynamodb"), "SequenceNumber");
}

change_record from_record(const json::value& record, std::string_view table) {
  const auto& body = member(record, "dynamodb");
  const auto event = text_of(member(record, "eventName"));
  const auto digits = text_of(sequence_number_of(record));
  if ((event != "INSERT" && event != "MODIFY" && event != "REMOVE") || !is_digits(digits) ||
      digits.size() > most_digits)
    refuse("a DynamoDB stream record", record);
  change_record out;
  out.position = parse<log_position>(digits).value_or(0);
  out.sequence_number = padded(digits, most_digits);
  out.time = time_from(member(body, "ApproximateCreationDateTime"));
  out.collection = table_of(record, table);
  const auto keys = from_item(member(body, "Keys"));
  if (keys.empty()) refuse("a record with keys", record);
  out.key = keys.size() == 1 ? keys.begin()->value() : json::value(keys);
  if (event != "INSERT") out.old_image = image_from(body, "OldImage");
  if (event != "REMOVE") out.new_image = image_from(body, "NewImage");
  out.ends_transaction = true;
  out.expired = is_expiry(member(record, "userIdentity"));
  out.snapshot = member(record, "snapshot") == true;
  out.redriven = member(record, "redriven") == true;
  return out;
}

}  // namespace

json::object to_attribute(const json::value& plain) {
  json::object typed;
  if (plain.is_null()) {
    typed["NULL"] = true;
  } else if (plain.is_object()) {
    typed["M"] = to_item(plain);
  } else if (plain.is_array()) {
    auto& items = typed["L"].emplace_array();
    for (const auto& item : plain.get_array()) items.emplace_back(to_attribute(item));
  } else if (plain.is_number()) {
    typed["N"] = to_json(plain);
  } else {
    typed[plain.is_bool() ? "BOOL" : "S"] = plain;
  }
  return typed;
}

json::value from_attribute(const json::value& typed) {
  constexpr std::string_view expected = R"(a DynamoDB attribute, such as {"S": "text"})";
  if (!typed.is_object() || typed.get_object().size() != 1) refuse(expected, typed);
  const std::string_view type = typed.get_object().begin()->key();
  const auto& value = typed.get_object().begin()->value();
  if ((type == "S" || type == "B") && value.is_string()) return value;
  if (type == "BOOL" && value.is_bool()) return value;
  if (type == "NULL" && value == true) return nullptr;
  if (type == "N") return number_from(value);
  if (type == "M") return from_item(value);
  if (!value.is_array() || (type != "L" && type != "SS" && type != "NS" && type != "BS"))
    refuse(expected, typed);
  json::array items;
  for (const auto& item : value.get_array())
    items.push_back(type == "L" ? from_attribute(item)
                                : from_attribute(json::object{{type.substr(0, 1), item}}));
  return items;
}

stream_names names_in(const json::value& model) {
  stream_names names;
  if (const auto* collections = member(model, "collections").if_object())
    for (const auto& one : *collections) {
      const auto pointer = text_of(member(one.value(), "key"));
      if (pointer.starts_with('/') && pointer.find_first_of("/~", 1) == std::string_view::npos)
        names.keys.emplace(std::string_view{one.key()}, pointer.substr(1));
    }
  return names;
}

json::object to_record(const change_record& source, const stream_names& names) {
  const auto named = names.keys.find(source.collection);
  json::object keys;
  if (source.key.is_object())
    keys = to_item(source.key);
  else
    keys[named == names.keys.end() ? "pk" : named->second] = to_attribute(source.key);

  const auto seconds = std::chrono::floor<std::chrono::seconds>(source.time.time_since_epoch());
  json::object body{{"ApproximateCreationDateTime", seconds.count()}};
  body["Keys"] = std::move(keys);
  std::size_t bytes = to_json(source.key).size();
  const auto add = [&](std::string_view name, const std::optional<json::value>& image) {
    if (!image) return;
    body[name] = to_item(*image);
    bytes += to_json(*image).size();
  };
  add("NewImage", source.new_image);
  add("OldImage", source.old_image);
  body["SequenceNumber"] = padded(source.sequence_number, fewest_digits);
  body["SizeBytes"] = bytes;
  body["StreamViewType"] = "NEW_AND_OLD_IMAGES";

  // A snapshot's records share a position, so the key is part of the id.
  const auto identity = source.collection + "/" + to_json(source.key);
  json::object record{
      {"eventID", fmt::format("{:016x}{:016x}", source.position, shard_of(identity, SIZE_MAX))},
      {"eventName", event_name(source)},
      {"eventVersion", "1.1"},
      {"eventSource", "aws:dynamodb"},
      {"awsRegion", names.region},
      {"eventSourceARN",
       fmt::format("arn:aws:dynamodb:{}:{}:table/{}/stream/1970-01-01T00:00:00.000", names.region,
                   names.account, source.collection)}};
  record["dynamodb"] = std::move(body);
  if (source.expired)
    record["userIdentity"] = {{"type", expiry_type}, {"principalId", expiry_principal}};
  if (source.snapshot) record["snapshot"] = true;
  if (source.redriven) record["redriven"] = true;
  return record;
}

json::object to_lambda_event(const record_batch& batch, const stream_names& names) {
  json::object event;
  auto& records = event["Records"].emplace_array();
  for (const auto& record : batch) records.emplace_back(dynamodb::to_record(record, names));
  return event;
}

void apply_lambda_response(record_batch& batch, const json::value& response) {
  const auto& failures = member(response, "batchItemFailures");
  if (failures.is_null()) return;
  const auto malformed = [&] { batch.fail_all("a malformed response: " + excerpt(response)); };
  if (!failures.is_array()) return malformed();
  for (const auto& failure : failures.get_array()) {
    const auto digits = text_of(member(failure, "itemIdentifier"));
    if (digits.empty())
      malformed();
    else
      batch.fail(digits);
  }
}

record_batch from_lambda_event(const json::value& event, std::string_view table) {
  const auto* records = member(event, "Records").if_array();
  if (records == nullptr) refuse(R"(an event with "Records")", event);
  std::vector<change_record> changes;
  for (const auto& record : *records) {
    auto next = from_record(record, table);
    if (!changes_nothing(record)) changes.push_back(std::move(next));
  }
  return record_batch{std::move(changes)};
}

json::object handle_lambda_event(const batch_handler& handler, const json::value& event,
                                 std::string_view table) {
  auto batch = from_lambda_event(event, table);
  if (!batch.records().empty()) handler(batch);
  if (!batch.staged().empty())
    throw error{errc::bad_option, "a handler of Lambda events cannot stage writes; apply them"};

  std::set<std::string> failed;
  for (const auto& [index, reason] : batch.failures())
    failed.insert(batch.records()[index].sequence_number);
  if (batch.whole_failure() || batch.deferral())
    failed.insert(batch.records().front().sequence_number);
  json::object response;
  auto& failures = response["batchItemFailures"].emplace_array();
  for (const auto& record : event.at("Records").get_array())
    if (const auto& own = sequence_number_of(record);
        failed.contains(padded(text_of(own), most_digits)))
      failures.emplace_back(json::object{{"itemIdentifier", own}});
  return response;
}

}  // namespace millrace::dynamodb
