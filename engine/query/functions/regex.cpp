// Regular expressions, in PostgreSQL's syntax as far as RE2 has it. RE2 takes linear time.
#include <array>
#include <map>

#include <fmt/format.h>
#include <re2/re2.h>

#include "engine/query/functions/function.hpp"
#include "engine/query/functions/unicode.hpp"
#include "engine/query/values/json_form.hpp"
#include "millrace/error.hpp"

namespace millrace::relational {
namespace {

constexpr std::size_t max_regex_bytes = 8192;

struct translation {
  std::string pattern;
  bool has_greed = false;
  bool is_greedy = true;  // By its first quantifier, as in PostgreSQL.
};

// PostgreSQL's letters are Unicode's, and its word boundary is `\y`.
translation translate_regex(std::string_view written) {
  translation made;
  bool in_class = false;
  for (std::size_t i = 0; i < written.size(); ++i) {
    const auto pair = written.substr(i, 2);
    if (pair[0] == '\\') {
      made.pattern += pair == "\\w"                ? (in_class ? "\\pL\\pN_" : "[\\pL\\pN_]")
                      : pair == "\\W" && !in_class ? "[^\\pL\\pN_]"
                      : pair == "\\y"              ? "\\b"
                      : pair == "\\Y"              ? "\\B"
                      : pair == "\\Z"              ? "\\z"
                                                   : pair;
      ++i;
      continue;
    }
    if (const auto end = in_class && pair == "[:" ? written.find(":]", i) : written.npos;
        end != written.npos) {
      static const std::map<std::string_view, std::string_view> letters{{"[:alpha:]", "\\pL"},
                                                                        {"[:alnum:]", "\\pL\\pN"},
                                                                        {"[:upper:]", "\\p{Lu}"},
                                                                        {"[:lower:]", "\\p{Ll}"}};
      const auto name = written.substr(i, end + 2 - i);
      made.pattern += letters.contains(name) ? letters.at(name) : name;
      i = end + 1;
      continue;
    }
    if (pair[0] == '[' || pair[0] == ']') in_class = pair[0] == '[';
    const bool repeats = std::string_view{"*+?}"}.find(pair[0]) != std::string_view::npos;
    if (repeats && !in_class && !made.pattern.ends_with('(') &&
        !std::exchange(made.has_greed, true))
      made.is_greedy = !pair.substr(1).starts_with('?');
    made.pattern += pair[0];
  }
  return made;
}

std::shared_ptr<const RE2> compile_regex(std::string_view written, std::string_view flags) {
  if (written.size() > max_regex_bytes)
    fail_value(fmt::format("a regular expression may take {} bytes", max_regex_bytes));
  if (const auto at = flags.find_first_not_of("cgimns"); at != std::string_view::npos)
    fail_value("a regular expression's flags are c, g, i, m, n and s");
  const auto translated = translate_regex(written);
  const bool by_lines = flags.find_first_of("mn") != std::string_view::npos;
  RE2::Options options{RE2::Quiet};
  options.set_max_mem(std::int64_t{1} << 20);
  options.set_longest_match(translated.is_greedy);
  options.set_dot_nl(!by_lines);
  options.set_case_sensitive(flags.find('i') == std::string_view::npos);
  auto regex = std::make_shared<const RE2>((by_lines ? "(?m)" : "") + translated.pattern, options);
  if (!regex->ok())
    fail_value(
        fmt::format("this regular expression is not valid, or needs a back reference or a "
                    "look-ahead, which are not supported: {}",
                    regex->error()));
  return regex;
}

// The matches of argument 1 in argument 0, in turn.
class matcher {
public:
  matcher(const call& in, std::string_view flags, std::int64_t first_character = 1)
      : in_{in}, text_{in.text(0)} {
    const auto written = in.text(1);
    regex_ = in.prepared(fmt::format("{}/{}", flags, written), [&] {
                 in.context.interrupt();
                 return compile_regex(written, flags);
               }).get();
    admit();
    groups_.resize(static_cast<std::size_t>(regex_->NumberOfCapturingGroups()) + 1);
    if (first_character < 1) fail_value("a regular expression starts at a position from 1 up");
    auto rest = text_;
    from_ = take_characters(rest, first_character - 1).size();
    if (first_character - 1 > count_characters(text_)) ++from_;
  }

  bool next() {
    if (++matches_ % 64 == 0 || text_.size() > 4096) in_.context.interrupt();
    if (from_ > text_.size() || !regex_->Match(text_, from_, text_.size(), RE2::UNANCHORED,
                                               groups_.data(), static_cast<int>(groups_.size())))
      return false;
    auto rest = text_.substr(end());
    from_ =
        end() + (groups_[0].empty() ? std::max<std::size_t>(1, take_characters(rest).size()) : 0);
    return true;
  }

  std::string_view text() const { return text_; }
  std::size_t start() const { return static_cast<std::size_t>(groups_[0].data() - text_.data()); }
  std::size_t end() const { return start() + groups_[0].size(); }

  value group(std::size_t number) const {
    if (number >= groups_.size() || groups_[number].data() == nullptr) return {};
    return value::text({groups_[number].data(), groups_[number].size()});
  }

  /// The first bracketed part, or the whole match if there is none.
  std::size_t first_group() const { return groups_.size() > 1 ? 1 : 0; }

  value groups() const {
    json_builder all;
    for (auto i = first_group(); i < groups_.size(); ++i) all.add(group(i));
    return all.finish(kind::array, in_.memory);
  }

private:
  // RE2 cannot be interrupted, and at worst visits every instruction for every byte.
  void admit() {
    constexpr std::size_t least_work_per_ms = 100'000;
    if (text_.data() == nullptr) text_ = "";
    const auto work = text_.size() * static_cast<std::size_t>(regex_->ProgramSize());
    const std::chrono::milliseconds worst(work / least_work_per_ms);
    const bool too_slow =
        worst.count() > 0 && in_.context.time_left && worst > in_.context.time_left();
    if (too_slow || work > in_.context.pattern_work)
      throw error{too_slow ? errc::timeout : errc::query_limit,
                  fmt::format("on a text of {} bytes this pattern could take too long; simplify "
                              "it, or use LIKE",
                              text_.size())};
  }

  const call& in_;
  std::string_view text_;
  const RE2* regex_ = nullptr;
  std::vector<re2::StringPiece> groups_;
  std::size_t from_ = 0;
  std::size_t matches_ = 0;
};

std::string_view flags_at(const call& in, std::size_t i) {
  return i < in.size() ? in.text(i) : "";
}

std::int64_t count_at(const call& in, std::size_t i, std::int64_t otherwise = 1) {
  return i < in.size() ? in.integer(i) : otherwise;
}

template <bool Matches, bool IgnoresCase>
value test_regex(const call& in) {
  return value::boolean(matcher{in, IgnoresCase ? "i" : flags_at(in, 2)}.next() == Matches);
}

value first_match(const call& in) {
  matcher found{in, flags_at(in, 2)};
  return found.next() ? found.groups() : value{};
}

value all_matches(const call& in) {
  const bool global = flags_at(in, 2).find('g') != std::string_view::npos;
  json_builder all;
  for (matcher found{in, flags_at(in, 2)}; found.next();) {
    all.add(found.groups());
    if (!global) break;
  }
  return all.finish(kind::array, in.memory);
}

value matched_part(const call& in) {
  matcher found{in, ""};
  return found.next() ? found.group(found.first_group()) : value{};
}

value nth_match(const call& in) {
  matcher found{in, flags_at(in, 4), count_at(in, 2)};
  if (count_at(in, 3) < 1) in.refuse(3, "a match's number, from 1");
  for (auto left = count_at(in, 3); left > 0; --left)
    if (!found.next()) return {};
  return found.group(static_cast<std::size_t>(count_at(in, 5, 0)));
}

value count_matches(const call& in) {
  std::int64_t count = 0;
  for (matcher found{in, flags_at(in, 3), count_at(in, 2)}; found.next();) ++count;
  return value::integer(count);
}

void append_replacement(std::string& out, std::string_view replacement, const matcher& found) {
  for (std::size_t i = 0; i < replacement.size(); ++i) {
    const char code =
        replacement[i] == '\\' && i + 1 < replacement.size() ? replacement[i + 1] : ' ';
    if (code == '&' || (code >= '1' && code <= '9'))
      out += found.group(code == '&' ? 0 : static_cast<std::size_t>(code - '0')).bytes();
    else
      out += replacement[i];
    if (code == '&' || code == '\\' || (code >= '1' && code <= '9')) ++i;
    require_size(out.size());
  }
}

value replace_matches(const call& in) {
  const bool global = flags_at(in, 3).find('g') != std::string_view::npos;
  matcher found{in, flags_at(in, 3)};
  std::string result;
  std::size_t copied = 0;
  for (bool goes_on = true; goes_on && found.next(); goes_on = global) {
    result += found.text().substr(copied, found.start() - copied);
    append_replacement(result, in.text(2), found);
    copied = found.end();
  }
  return in.give(result += found.text().substr(copied));
}

value split_at_matches(const call& in) {
  matcher found{in, flags_at(in, 2)};
  json_builder parts;
  std::size_t first = 0;
  while (found.next()) {
    // An empty match divides nothing at either end, or straight after another match.
    if (found.end() == first || found.start() == found.text().size()) continue;
    parts.add(value::text(found.text().substr(first, found.start() - first)));
    first = found.end();
  }
  parts.add(value::text(found.text().substr(first)));
  return parts.finish(kind::array, in.memory);
}

// The regular expression for SIMILAR TO's pattern.
value from_similar(const call& in) {
  const auto escape = in.size() > 1 ? in.text(1) : "\\";
  std::string regex = "^(?:";
  bool in_class = false;
  for (auto pattern = in.text(0); !pattern.empty();) {
    const auto next = take_characters(pattern);
    if (next == "[" || next == "]") in_class = next == "[";
    if (next == escape)
      regex.append("\\").append(take_characters(pattern));
    else if (in_class || next.find_first_of("%_.^$\\") == std::string_view::npos)
      regex += next;
    else
      regex += next == "%" ? ".*" : next == "_" ? "." : "\\" + std::string{next};
  }
  return in.give(regex + ")$");
}

void check_regex(std::size_t position, value given) {
  if (position == 1 && given.is_text()) compile_regex(given.bytes(), "");
}

constexpr function regex_function(std::string_view name, arity takes, type_rule result,
                                  value (*apply)(const call&), type element = type::text) {
  return {name, takes, result, apply, 0, check_regex, 0, element};
}

constexpr auto regex_table = std::to_array<function>({
    regex_function("~", {2}, always<type::boolean>, test_regex<true, false>),
    regex_function("~*", {2}, always<type::boolean>, test_regex<true, true>),
    regex_function("!~", {2}, always<type::boolean>, test_regex<false, false>),
    regex_function("!~*", {2}, always<type::boolean>, test_regex<false, true>),
    regex_function("regexp_like", {2, 3}, always<type::boolean>, test_regex<true, false>),
    regex_function("regexp_count", {2, 4}, always<type::integer>, count_matches),
    regex_function("regexp_match", {2, 3}, always<type::array>, first_match),
    regex_function("#regexp_matches", {2, 3}, always<type::array>, all_matches, type::array),
    regex_function("regexp_split_to_array", {2, 3}, always<type::array>, split_at_matches),
    regex_function("regexp_replace", {3, 4}, always<type::text>, replace_matches),
    regex_function("regexp_substr", {2, 6}, always<type::text>, nth_match),
    regex_function("#matched part", {2}, always<type::text>, matched_part),
    {"similar_to_escape", {1, 2}, always<type::text>, from_similar},
});

}  // namespace

std::span<const function> regex_functions() {
  return regex_table;
}

}  // namespace millrace::relational
