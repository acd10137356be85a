#include "millrace/error.hpp"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "engine/text.hpp"
#include "millrace/handle.hpp"

namespace millrace {
namespace {

struct named_code {
  errc code;
  std::string_view id;
};

constexpr auto names = std::to_array<named_code>({
    {errc::sqlite_too_old, "JD0001"},
    {errc::model_drift, "JD0002"},
    {errc::bad_index_path, "JD0004"},
    {errc::bad_model, "JD0005"},
    {errc::residual_refused, "JD0010"},
    {errc::profile_refused, "JD0011"},
    {errc::queue_timeout, "JD0012"},
    {errc::unknown_directive, "JD0030"},
    {errc::relation_conflict, "JD0031"},
    {errc::bad_load, "JD0032"},
    {errc::save_cycle, "JD0040"},
    {errc::live_needs_capture, "JD0050"},
    {errc::not_incremental, "JD0051"},
    {errc::too_many_live_queries, "JD0052"},
    {errc::key_exists, "JD2001"},
    {errc::bad_key, "JD2002"},
    {errc::invalid_document, "JD2003"},
    {errc::unknown_collection, "JD2004"},
    {errc::database, "JD2005"},
    {errc::no_such_document, "JD2006"},
    {errc::too_many_rows, "JD2007"},
    {errc::version_conflict, "JD2040"},
    {errc::corrupt_log, "JD2050"},
    {errc::capture_off, "JD2051"},
    {errc::live_too_large, "JD2060"},
    {errc::handlers_in_flight, "JD2062"},
    {errc::patch_shape, "JP0001"},
    {errc::patch_op, "JP0002"},
    {errc::patch_pointer, "JP0003"},
    {errc::patch_value, "JP0004"},
    {errc::patch_move_into_self, "JP0005"},
    {errc::patch_no_target, "JP2001"},
    {errc::patch_bad_index, "JP2002"},
    {errc::patch_removes_root, "JP2003"},
    {errc::patch_test_failed, "JP2004"},
    {errc::query_mixed_keys, "JQ0001"},
    {errc::query_unknown_operator, "JQ0002"},
    {errc::query_bad_phrase, "JQ0003"},
    {errc::query_bad_path, "JQ0004"},
    {errc::query_unknown_variable, "JQ0005"},
    {errc::query_bad_version, "JQ0006"},
    {errc::query_duplicate_variable, "JQ0007"},
    {errc::query_no_validator, "JQ0008"},
    {errc::query_bad_schema, "JQ0009"},
    {errc::query_unknown_function, "JQ0010"},
    {errc::query_too_deep, "JQ0011"},
    {errc::query_type, "JQ2001"},
    {errc::query_division_by_zero, "JQ2002"},
    {errc::query_not_boolean, "JQ2003"},
    {errc::query_bad_map_key, "JQ2004"},
    {errc::query_incomparable, "JQ2005"},
    {errc::query_unbound_variable, "JQ2006"},
    {errc::query_too_large, "JQ2007"},
    {errc::query_assertion, "JQ2008"},
    {errc::query_limit, "JQ2009"},
    {errc::query_function_threw, "JQ2010"},
    {errc::bad_option, "MR0001"},
    {errc::newer_format, "MR0002"},
    {errc::bad_sql, "MR0003"},
    {errc::unknown_member, "MR0004"},
    {errc::bad_migration, "MR0005"},
    {errc::data_loss, "MR0006"},
    {errc::bad_json, "MR2001"},
    {errc::limit_exceeded, "MR2002"},
    {errc::bad_operation, "MR2003"},
    {errc::bad_input, "MR2004"},
    {errc::closed, "MR2005"},
    {errc::would_deadlock, "MR2006"},
    {errc::outcome_unknown, "MR2007"},
    {errc::view_behind, "MR2008"},
    {errc::log_trimmed, "MR2009"},
    {errc::superseded, "MR2010"},
    {errc::timeout, "MR2011"},
    {errc::cancelled, "MR2012"},
    {errc::check_failed, "MR2013"},
    {errc::bad_conversion, "MR2014"},
    {errc::expired, "MR2015"},
    {errc::unauthorized, "MR2016"},
    {errc::forbidden, "MR2017"},
    {errc::overloaded, "MR2018"},
    {errc::transport, "MR2019"},
    {errc::lease_lost, "MR2020"},
    {errc::no_such_job, "MR2021"},
    {errc::wrong_job_state, "MR2022"},
});

constexpr auto ids = [] {
  std::array<std::string_view, names.size()> by_code;
  for (const auto& [code, id] : names) by_code.at(static_cast<std::size_t>(code)) = id;
  return by_code;
}();

std::string compose(errc code, const std::string& reason, const error_details& details) {
  auto message = fmt::format("{}: {}", ids.at(static_cast<std::size_t>(code)), reason);
  if (details.doc_path && !details.doc_path->empty()) message += " (at " + *details.doc_path + ")";
  return message;
}

}  // namespace

std::span<const std::string_view> error_ids() noexcept {
  return ids;
}

struct error::state {
  errc code;
  std::string message;
  std::string reason;
  error_details details;
};

error::error(errc code, std::string reason, error_details details)
    : state_{std::make_shared<state>(
          state{code, compose(code, reason, details), std::move(reason), std::move(details)})} {}

errc error::code() const noexcept {
  return state_->code;
}

std::string_view error::id() const noexcept {
  return ids[static_cast<std::size_t>(code())];
}

const std::string& error::reason() const noexcept {
  return state_->reason;
}

const error_details& error::details() const noexcept {
  return state_->details;
}

const char* error::what() const noexcept {
  return state_->message.c_str();
}

json::object error::to_object() const {
  const auto& known = details();
  json::object object{
      {"code", id()}, {"message", valid_utf8(state_->message)}, {"reason", valid_utf8(reason())}};
  if (known.doc_path) object["docPath"] = valid_utf8(*known.doc_path);
  if (!known.collection.empty()) object["collection"] = valid_utf8(known.collection);
  if (known.key) object["key"] = *known.key;
  if (!known.errors.empty()) object["errors"] = known.errors;
  if (!known.cause.empty()) object["cause"] = known.cause;
  return object;
}

error error::from_object(const json::object& object) {
  const auto text = [&](std::string_view name) { return std::string{object.at(name).as_string()}; };
  error_details details;
  if (object.contains("docPath")) details.doc_path = text("docPath");
  if (object.contains("collection")) details.collection = text("collection");
  if (object.contains("key")) details.key = object.at("key");
  if (object.contains("errors")) details.errors = object.at("errors").as_array();
  if (object.contains("cause")) details.cause = text("cause");
  const auto* found = std::ranges::find(ids, text("code"));
  const auto code =
      found == ids.end() ? errc::newer_format : static_cast<errc>(found - ids.begin());
  return error{code, text("reason"), std::move(details)};
}

void detail::throw_moved_from() {
  throw error{errc::closed, "this handle has been moved from; use the one that it was moved to"};
}

}  // namespace millrace
