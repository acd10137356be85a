#include "app/commands/apply.hpp"

#include <variant>

#include <fmt/format.h>

#include "app/commands/read_ahead.hpp"
#include "app/input/json_parser.hpp"
#include "app/input/lines.hpp"
#include "config/files.hpp"

namespace millrace::app {
namespace {

// `read_ahead` holds up to twice this many, which is still within `options::max_pending_writes`.
constexpr std::size_t transactions_ahead = 1024;

struct submission {
  std::uint64_t line = 0;
  std::variant<future<receipt>, error> outcome;

  bool ready() const {
    const auto* answer = std::get_if<future<receipt>>(&outcome);
    return answer == nullptr || answer->ready();
  }

  receipt get() {
    if (const auto* refusal = std::get_if<error>(&outcome)) throw error{*refusal};
    return std::get<future<receipt>>(outcome).get();
  }
};

submission submit(const store& db, const line& next, digit_check& digits) {
  if (next.too_long) return {next.number, record_too_large()};
  try {
    const auto text = next.text.substr(0, next.text.size() - 1);
    return {next.number, db.apply_async(parse_transaction(parse_record(text, {}, digits)))};
  } catch (const error& refusal) {
    return {next.number, refusal};
  }
}

// Refuses JSON that spans lines. Some of its lines could be valid alone, and would run without the
// others.
void refuse_pretty_printed(std::string_view first_line) {
  const auto start = first_line.find_first_not_of(blanks);
  if (start == first_line.find_first_of("[{") && start < first_line.size() &&
      is_blank(first_line.substr(start + 1)))
    throw error{errc::bad_json,
                "this JSON spans several lines; put each transaction on one, as `jq -c` does"};
}

void submit_lines(const store& db, text_input& input, digit_check& digits,
                  const read_ahead<submission>::sender& send) {
  bool at_start = true;
  const line_splitter::handler on_line = [&](const line& next) {
    if (!next.too_long && is_blank(next.text)) return;
    if (std::exchange(at_start, false)) refuse_pretty_printed(next.text);
    send(submit(db, next, digits));
  };
  line_splitter lines;
  try {
    for (auto text = input.read(); !text.empty(); text = input.read()) lines.feed(text, on_line);
    lines.finish(on_line);
  } catch (const error& failure) {
    throw located(failure, place{lines.number()}.in(input.name()));
  }
}

json::value answer_of(receipt done) {
  json::object answer(2);
  answer.emplace("position", done.position);
  answer.emplace("results", std::move(done.results));
  return answer;
}

json::value answer_of(const error& refusal, std::uint64_t line) {
  auto details = refusal.to_object();
  details["line"] = line;
  return json::object{{"error", std::move(details)}};
}

}  // namespace

void apply_lines(const store& db, text_input& input, digit_check& digits, output& out) {
  read_ahead<submission> pending{input, transactions_ahead,
                                 [&](const auto& send) { submit_lines(db, input, digits, send); }};
  std::optional<error> first_refusal;
  std::uint64_t total = 0;
  std::uint64_t refused = 0;
  const auto answer = [&](submission& next) {
    try {
      return answer_of(next.get());
    } catch (const error& failure) {
      const auto refusal = located(failure, place{next.line}.in(input.name()));
      if (++refused == 1) first_refusal = refusal;
      return answer_of(refusal, next.line);
    }
  };

  for (; auto next = pending.next(); ++total) {
    if (!next->ready()) out.flush();
    out.write(answer(*next));
    if (!pending.ready()) out.flush();
  }
  if (first_refusal)
    throw located(*first_refusal,
                  fmt::format("refused {} of {} transactions, first", refused, total));
}

}  // namespace millrace::app
