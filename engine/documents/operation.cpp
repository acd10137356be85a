#include "millrace/operation.hpp"

#include <algorithm>

#include <boost/json/value_to.hpp>
#include <fmt/format.h>

#include "engine/json/pointer.hpp"
#include "engine/json/writer.hpp"
#include "engine/query/time/moment.hpp"
#include "engine/text.hpp"
#include "millrace/error.hpp"

namespace millrace {
namespace {

// Takes the members of one operation, and remembers which were asked for.
class operation_reader {
public:
  operation_reader(json::value& source, std::string at)
      : members_{source.if_object()}, at_{std::move(at)} {
    if (members_ == nullptr)
      throw error{errc::bad_operation,
                  R"(an operation is an object such as {"op": "put", "in": ..., "doc": ...})",
                  {.doc_path = at_}};
  }

  operation read() {
    auto result = read(text("op"));
    for (const auto& member : *members_)
      if (std::ranges::find(known_, std::string_view{member.key()}) == known_.end())
        refuse(member.key(),
               "is not a member of this operation" + did_you_mean(member.key(), known_));
    return result;
  }

private:
  operation read(const std::string& verb) {
    if (verb == "insert") return op::insert{text("in"), required("doc"), ignores_existing()};
    if (verb == "put") return op::put{text("in"), required("doc"), optional("key")};
    if (verb == "patch") return op::patch{text("in"), required("key"), required("patch")};
    if (verb == "delete") return op::remove{text("in"), required("key")};
    if (verb == "increment")
      return op::increment{text("in"), required("key"), text("path"), optional("by").value_or(1)};
    if (verb == "enqueue") return read_job();
    refuse("op", "must be insert, put, patch, increment, delete or enqueue, not " +
                     excerpt(verb.c_str()));
  }

  op::enqueue read_job() {
    op::enqueue job{.kind = text("kind"),
                    .payload = optional("payload").value_or(nullptr),
                    .delay = std::chrono::milliseconds{typed<std::int64_t>("delayMs").value_or(0)},
                    .run_at = time("runAt"),
                    .priority = typed<std::int32_t>("priority").value_or(0),
                    .max_attempts = typed<std::int64_t>("maxAttempts"),
                    .key = typed<std::string>("key", "a string"),
                    .unique = typed<std::string>("unique", "a string"),
                    .replace = typed<bool>("replace", "true or false").value_or(false),
                    .after = typed<std::vector<job_id>>("after", "an array of job ids")
                                 .value_or(std::vector<job_id>{}),
                    .even_if_failed = typed<bool>("evenIfFailed", "true or false").value_or(false)};
    auto needs = optional("needs").value_or(json::array{});
    if (!needs.is_array()) refuse("needs", "must be an array of jobs");
    for (auto& parent : needs.get_array()) {
      if (auto* members = parent.if_object()) (*members)["op"] = "enqueue";
      operation_reader inner{parent, fmt::format("{}/needs/{}", at_, job.needs.size())};
      job.needs.push_back(std::get<op::enqueue>(inner.read()));
    }
    return job;
  }

  template <class T>
  std::optional<T> typed(std::string_view name, std::string_view what = "a whole number in range") {
    const auto value = optional(name);
    if (!value) return std::nullopt;
    auto converted = json::try_value_to<T>(*value);
    if (!converted) refuse(name, fmt::format("must be {}", what));
    return *std::move(converted);
  }

  std::optional<timestamp> time(std::string_view name) {
    const auto given = typed<std::string>(name, "a string");
    if (!given) return std::nullopt;
    const auto read = query::parse_moment(*given);
    if (!read || !read->date) refuse(name, "must be a time such as 2027-03-14T07:00:00Z");
    return timestamp{query::epoch_of(*read)};
  }

  bool ignores_existing() {
    const auto choice = optional("ifExists");
    if (choice && *choice != "ignore") refuse("ifExists", "can only be \"ignore\"");
    return choice.has_value();
  }

  std::optional<json::value> optional(std::string_view name) {
    known_.emplace_back(name);
    auto* found = members_->if_contains(name);
    if (found == nullptr) return std::nullopt;
    return std::move(*found);
  }

  json::value required(std::string_view name) {
    auto value = optional(name);
    if (!value) refuse(name, "is missing from the operation");
    return *std::move(value);
  }

  std::string text(std::string_view name) {
    const auto value = required(name);
    if (!value.is_string()) refuse(name, "must be a string");
    return std::string{value.get_string()};
  }

  [[noreturn]] void refuse(std::string_view name, std::string_view why) const {
    throw error{errc::bad_operation,
                fmt::format("{} {}", excerpt(json::value(name)), why),
                {.doc_path = child_pointer(at_, name)}};
  }

  json::object* members_;
  std::string at_;
  std::vector<std::string> known_;
};

}  // namespace

std::vector<operation> parse_transaction(json::value transaction) {
  std::vector<operation> operations;
  if (auto* items = transaction.if_array()) {
    for (auto& item : *items)
      operations.push_back(operation_reader{item, fmt::format("/{}", operations.size())}.read());
  } else {
    operations.push_back(operation_reader{transaction, ""}.read());
  }
  return operations;
}

}  // namespace millrace
