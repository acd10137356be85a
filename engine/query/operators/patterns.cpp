#include <array>
#include <mutex>

#include <fmt/format.h>
#include <re2/re2.h>

#include "engine/query/operators/iregexp.hpp"
#include "engine/query/operators/operator.hpp"

namespace millrace::query {
namespace {

// Like `max_pattern_bytes`, these keep compiling short.
constexpr std::size_t max_program_bytes = std::size_t{1} << 20;
constexpr std::size_t max_categories = 64;

constexpr std::size_t least_work_per_ms = 100'000;  // In instructions times bytes.

struct pattern {
  std::string written;
  std::shared_ptr<const RE2> regex;  // Null if it is invalid or too large.
  bool too_large = false;
};

std::size_t categories_in(std::string_view written) {
  std::size_t count = 0;
  for (std::size_t i = 0; i + 1 < written.size(); ++i)
    if (written[i] == '\\')
      count += std::string_view{"pP"}.find(written[++i]) != std::string_view::npos ? 1 : 0;
  return count;
}

pattern compile_pattern(std::string_view written) {
  if (written.size() > max_pattern_bytes || categories_in(written) > max_categories)
    return {.written = std::string{written}, .too_large = true};
  pattern compiled{std::string{written}};
  const auto translated = iregexp_to_re2(written);
  // A category can stand for hundreds of ranges.
  compiled.too_large = translated && translated->size() > 16 * max_pattern_bytes;
  if (!translated || compiled.too_large) return compiled;
  RE2::Options options{RE2::Quiet};
  options.set_max_mem(max_program_bytes);
  auto regex = std::make_shared<const RE2>(*translated, options);
  if (regex->ok())
    compiled.regex = std::move(regex);
  else
    compiled.too_large = regex->error_code() == RE2::ErrorPatternTooLarge ||
                         regex->error_code() == RE2::ErrorRepeatSize;
  return compiled;
}

// A literal is compiled once, by the first run that needs it, where a deadline applies.
struct literal_pattern {
  std::once_flag once;
  pattern compiled;
};

std::any prepare(std::span<const expr> args) {
  return literal_text(*args[1]) ? std::any{std::make_shared<literal_pattern>()} : std::any{};
}

const pattern& shared_pattern(literal_pattern& shared, std::string_view written, frame& run) {
  bool compiled_here = false;
  std::call_once(shared.once, [&] {
    shared.compiled = compile_pattern(written);
    compiled_here = true;
  });
  if (compiled_here) run.poll();
  return shared.compiled;
}

const pattern& recent_pattern(const operands& args, std::string_view written) {
  auto& memo = args.run.memo(args.site);
  const auto* last = std::any_cast<pattern>(&memo);
  if (last != nullptr && last->written == written) return *last;
  args.run.poll();
  return memo.emplace<pattern>(compile_pattern(written));
}

// Null if the pattern is not valid.
const RE2* regex_for(const operands& args, std::string_view written) {
  const auto* shared = std::any_cast<std::shared_ptr<literal_pattern>>(&args.applied.prepared);
  const auto& found = shared != nullptr ? shared_pattern(**shared, written, args.run)
                                        : recent_pattern(args, written);
  if (found.too_large)
    fail(errc::query_too_large,
         fmt::format("the pattern is too large; keep it within {} bytes and {} categories, and its "
                     "counts, multiplied, within 1000, or within 50 around a category",
                     max_pattern_bytes, max_categories),
         args[1].doc_path);
  return found.regex.get();
}

// RE2 cannot be interrupted, and at worst visits every instruction for every byte.
void admit(const operands& args, const RE2& regex, std::string_view text) {
  const auto work = text.size() * static_cast<std::size_t>(regex.ProgramSize());
  const auto& limits = args.run.limits();
  if (work > limits.pattern_work.value_or(limits.steps ? bounded_pattern_work : SIZE_MAX))
    fail(errc::query_limit,
         fmt::format(
             "this pattern is too complex for a text of {} bytes; simplify it, or use $contains",
             text.size()),
         args.site.doc_path);
  if (args.run.could_overrun(std::chrono::milliseconds(work / least_work_per_ms)))
    fail(errc::timeout,
         fmt::format("on a text of {} bytes this pattern could run past the deadline; simplify it, "
                     "use $contains, or allow more time",
                     text.size()),
         args.site.doc_path);
  args.run.tick(work / 16);
}

const RE2* valid_regex_for(const operands& args, const item& written) {
  const auto* regex = regex_for(args, text_of(written));
  if (regex == nullptr) args.refuse(1, R"(an I-Regexp, in which \d is written [0-9])", written);
  return regex;
}

bool matches(const operands& args, const item& text, const RE2* regex, RE2::Anchor anchor) {
  if (regex == nullptr) return false;
  admit(args, *regex, text_of(text));
  return regex->Match(text_of(text), 0, text_of(text).size(), anchor, nullptr, 0);
}

template <RE2::Anchor Anchor>
item test(const operands& args) {
  const auto text = args.string(0);
  return item::boolean(matches(args, text, valid_regex_for(args, args.string(1)), Anchor));
}

template <RE2::Anchor Anchor>
item test_in_filter(const operands& args) {
  const auto text = args.any(0);
  const auto written = args.any(1);
  return item::boolean(text && written && text->is_string() && written->is_string() &&
                       matches(args, text, regex_for(args, text_of(written)), Anchor));
}

item replace(const operands& args) {
  const auto subject = args.string(0);
  const auto written = args.string(1);
  const auto replacement = args.string(2);
  const auto* regex = valid_regex_for(args, written);
  if (RE2::PartialMatch("", *regex)) args.refuse(1, "a pattern that cannot match nothing", written);

  const auto text = text_of(subject);
  text_builder replaced{args.run};
  std::size_t done = 0;
  for (re2::StringPiece found;; done = static_cast<std::size_t>(found.end() - text.data())) {
    admit(args, *regex, text.substr(done));
    if (!regex->Match(text, done, text.size(), RE2::UNANCHORED, &found, 1)) break;
    replaced.append({text.data() + done, found.data()});
    replaced.append(text_of(replacement));
  }
  replaced.append(text.substr(done));
  return replaced.finish();
}

constexpr operator_def with_pattern(std::string_view name, arity takes,
                                    item (*value)(const operands&)) {
  return {.name = name,
          .takes = takes,
          .value = value,
          .prepare = prepare,
          .footprint = max_program_bytes};
}

constexpr std::array pattern_table{
    with_pattern("$match", {2}, test<RE2::ANCHOR_BOTH>),
    with_pattern("$search", {2}, test<RE2::UNANCHORED>),
    with_pattern("$replace", {3}, replace),
};

}  // namespace

const operator_def filter_match = with_pattern("match()", {2}, test_in_filter<RE2::ANCHOR_BOTH>);
const operator_def filter_search = with_pattern("search()", {2}, test_in_filter<RE2::UNANCHORED>);

std::span<const operator_def> pattern_operators() {
  return pattern_table;
}

}  // namespace millrace::query
