#include "app/input/csv_parser.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "app/input/csv_totals.hpp"
#include "app/input/header_finder.hpp"
#include "app/input/row_queue.hpp"
#include "app/input/text_input.hpp"
#include "engine/json/writer.hpp"
#include "engine/text.hpp"

namespace millrace::app {
namespace {

constexpr std::string_view title_advice = "if the header is further down, pass --header-line N";

bool is_empty(const csv_row& row) {
  return std::ranges::all_of(row, [](const csv_cell& cell) { return cell.text.empty(); });
}

[[noreturn]] void refuse(std::string reason) {
  throw error{errc::bad_input, std::move(reason)};
}

// Excel's `sep=;` line, which a spreadsheet that saves it again may put in quotes.
std::optional<char> declared_delimiter(std::string_view line) {
  constexpr std::string_view prefix = "sep=";
  line = line.substr(0, line.find_last_not_of(" \r\n") + 1);
  if (line.starts_with('"') && line.ends_with('"')) line = line.substr(1, line.size() - 2);
  if (ascii_lower(line.substr(0, prefix.size())) != prefix) return std::nullopt;
  const auto named = line.substr(prefix.size());
  if (can_delimit(named)) return named.front();
  if (utf8_width(named) == named.size())
    refuse("after sep= must come one ASCII character, other than a space or a quote");
  return std::nullopt;
}

// Gives nothing for a table of one column, unless the file's name says that tabs separate cells.
std::optional<char> find_delimiter(std::string_view first_row, const csv_setup& setup) {
  auto found = delimiters_in(first_row);
  if (setup.delimiter_by_name == '\t' && (found.empty() || found.find('\t') != std::string::npos))
    return '\t';
  if (const auto width = std::ssize(setup.options.columns); width > 0)
    for (const char c : found)
      if (std::ranges::count(found, c) == width - 1) return c;
  if (found.empty()) return std::nullopt;
  if (const auto other = found.find_first_not_of(found[0]); other != std::string::npos)
    refuse(fmt::format(
        "either '{}' or '{}' could separate this header's cells; pass --delimiter or, {}", found[0],
        found[other], title_advice));
  return found[0];
}

bool has_lines_and(std::string_view cell, char delimiter) {
  return cell.find(delimiter) != std::string_view::npos &&
         cell.find_first_of("\r\n") != std::string_view::npos;
}

// Prose and addresses have lines and commas too, but a space follows their commas.
bool is_like_table(std::string_view cell, char delimiter) {
  return has_lines_and(cell, delimiter) && std::ranges::count(cell, '\n') > 1 &&
         cell.find(std::string{delimiter, ' '}) == std::string_view::npos;
}

class parser final : public record_parser {
public:
  parser(const json::value& schema, csv_setup setup)
      : document_{schema}, setup_{std::move(setup)}, digits_{setup_.round} {}

  void feed(std::string_view text, std::vector<record>& out) override {
    lines_.feed(text, [&](const line& next) { take_line(next, out); });
  }

  void finish(std::vector<record>& out) override {
    lines_.finish([&](const line& next) { take_line(next, out); });
    if (!rows_ && finder_ && finder_->header_line()) start_table(out);
    if (inside_row()) refuse(fmt::format("a quote in this row is never closed; {}", quotes_advice));
    if (options_.header_line && !header_)
      refuse(fmt::format("the file ends with no header from line {} on", *options_.header_line));
    while (header_ && (row_line_ = header_->line_in_doubt())) header_->settle_next();
  }

  bool release(std::vector<record>& out) override {
    if (waiting_.empty() || header_->line_in_doubt()) return false;
    const auto in_progress = row_line_;
    waiting_.take_some([&](std::uint64_t line, const csv_row& row) {
      row_line_ = line;
      out.push_back({current(), header_->document(row, line)});
    });
    row_line_ = in_progress;
    return true;
  }

  place current() const override { return {row_line_.value_or(lines_.number())}; }

  std::vector<std::string> notes() const override {
    auto all = notes_;
    if (header_) header_->add_notes(all);
    if (digits_.note()) all.push_back(*digits_.note());
    return all;
  }

private:
  bool inside_row() const { return rows_ && rows_->inside_row(); }
  bool header_is_given() const { return options_.header_line || !options_.columns.empty(); }

  void take_line(const line& next, std::vector<record>& out) {
    if (next.too_long) throw record_too_large();
    if (rows_) return take_table_line(next, out);
    if (!finder_) {
      if (is_blank(next.text) || take_preamble(next)) return;
      require_plain_text(next.text);
      finder_.emplace(header_is_given() ? shape{} : document_, options_.delimiter);
    }
    require_utf8(next.text);
    if (finder_->add(next)) start_table(out);
  }

  // Returns whether the line is `sep=`, or above the header that the user named.
  bool take_preamble(const line& next) {
    if (!std::exchange(any_line_, true) && next.number != options_.header_line)
      if (const auto declared = declared_delimiter(next.text)) {
        if (!options_.delimiter) options_.delimiter = declared;
        return true;
      }
    return next.number < options_.header_line;
  }

  // Reads the lines that were kept while the header was sought.
  void start_table(std::vector<record>& out) {
    row_line_ = header_line_ = *finder_->header_line();
    delimiter_ =
        options_.delimiter ? options_.delimiter : find_delimiter(finder_->header_text(), setup_);
    rows_.emplace(delimiter_.value_or(','), quoting_of_file());
    if (!options_.columns.empty() && !options_.header_line) take_header({});
    for (const auto& [number, text] : finder_->lines())
      if (number >= header_line_) take_table_line({number, text}, out);
    finder_.reset();
  }

  // Quoting is part of the CSV standard. Other delimited text is written both with and without it.
  quoting quoting_of_file() const {
    if (options_.quotes) return *options_.quotes ? quoting::standard : quoting::none;
    const auto delimiter = delimiter_ ? delimiter_ : setup_.delimiter_by_name;
    return delimiter == ',' || delimiter == ';' ? quoting::standard : quoting::unknown;
  }

  void take_table_line(const line& next, std::vector<record>& out) {
    if (!inside_row() && is_blank(next.text)) return;
    if (!inside_row()) row_line_ = next.number;
    require_utf8(next.text);
    if (header_ && !inside_row() && !delimiter_ && !header_->names_a_member() &&
        !delimiters_in(next.text).empty())
      refuse(fmt::format("the row has several cells, but the header on line {} has one; {}",
                         header_line_, title_advice));
    const auto* row = rows_->feed(next.text);
    if (row == nullptr) return;
    if (!is_empty(*row)) {
      if (header_)
        take_row(*row, out);
      else
        take_header(*row);
    }
    row_line_.reset();
  }

  void take_header(csv_row names) {
    if (!options_.columns.empty()) names.clear();
    for (const auto& name : options_.columns) names.push_back({name});
    header_.emplace(names, document_, delimiter_.value_or(','), options_, digits_);
    if (setup_.on_header) setup_.on_header(*header_, header_line_);
    const auto members = document_.member_names();
    if (!header_is_given() && !members.empty() && !header_->names_a_member())
      refuse(
          fmt::format("this is no header, since it names no member such as \"{}\"; if the file "
                      "has none, name its columns with --columns A,B or, {}",
                      members.front(), title_advice));
    if (finder_) skip_title();
  }

  void skip_title() {
    std::vector<std::string> skipped;
    for (const auto& [number, text] : finder_->lines()) {
      if (number >= header_line_ || is_blank(text)) continue;
      csv_rows cells{delimiter_.value_or(','), quoting::none};
      const auto& row = *cells.feed(text);
      if (is_empty(row)) continue;
      skipped.push_back(excerpt(json::value(text.substr(0, text.size() - 1))));
      if (header_->could_read(row))
        refuse(
            fmt::format("line {} could be a row, but is above this header; move it down, or pass "
                        "--header-line {} to skip it",
                        number, header_line_));
    }
    if (!skipped.empty())
      notes_.push_back(fmt::format("skipped what is above the header on line {}: {}", header_line_,
                                   fmt::join(skipped, ", ")));
  }

  void take_row(const csv_row& row, std::vector<record>& out) {
    check_row(row);
    any_row_ = true;
    auto document = header_->document(row, *row_line_);
    if (waiting_.empty() && !header_->line_in_doubt())
      out.push_back({current(), std::move(document)});
    else
      waiting_.add(*row_line_, row);
  }

  void check_row(const csv_row& row) {
    if (row.size() != header_->width()) refuse_width(row);
    if (!any_row_ && !header_is_given() && header_->is_title_of(row))
      refuse(
          fmt::format("line {0} names few of this row's columns, so it seems to be a title; pass "
                      "--header-line with the header's line, or --header-line {0} if that is it",
                      header_line_));
    if (header_->is_repeated_by(row)) refuse("the header appears again; remove this line");
    if (!options_.keep_totals && totals_.is_total(row))
      refuse("this row totals those above it; remove it, or pass --keep-totals");
    if (!options_.quotes) check_joined_lines(row);
  }

  // Two stray quotes make one cell of all the rows between them.
  void check_joined_lines(const csv_row& row) {
    const bool is_standard = quoting_of_file() == quoting::standard;
    const bool could_be_several = rows_->could_be_several();
    if (is_standard && !could_be_several) return;
    const bool holds_rows = delimiter_ && std::ranges::any_of(row, [&](const csv_cell& cell) {
                              return is_standard ? is_like_table(cell.text, *delimiter_)
                                                 : has_lines_and(cell.text, *delimiter_);
                            });
    if (!holds_rows && !could_be_several) return;
    const auto doubt =
        fmt::format("a quoted cell joins lines that could each be a row; {}, or else --quotes yes",
                    quotes_advice);
    if (holds_rows || !is_standard) refuse(doubt);
    if (!std::exchange(any_joined_lines_, true))
      notes_.push_back(fmt::format("on line {}, {}", *row_line_, doubt));
  }

  [[noreturn]] void refuse_width(const csv_row& row) const {
    const auto has = fmt::format("the row has {} cell{}", row.size(), row.size() == 1 ? "" : "s");
    if (!options_.columns.empty())
      refuse(fmt::format("{}, but --columns names {}", has, header_->width()));
    const bool may_be_title = !any_row_ || !header_->names_a_member();
    refuse(fmt::format("{}, but the header on line {} has {}{}{}", has, header_line_,
                       header_->width(), may_be_title ? "; " : "",
                       may_be_title ? title_advice : ""));
  }

  shape document_;
  csv_setup setup_;
  csv_options& options_ = setup_.options;
  digit_check digits_;
  line_splitter lines_;
  std::optional<header_finder> finder_;
  std::optional<char> delimiter_;  // Absent if the header has one column.
  std::optional<csv_rows> rows_;
  std::optional<csv_header> header_;
  totals_detector totals_;
  row_queue waiting_;                      // From the first row that left a column in doubt.
  std::optional<std::uint64_t> row_line_;  // Where the row in progress starts.
  std::uint64_t header_line_ = 0;
  std::vector<std::string> notes_;
  bool any_line_ = false;
  bool any_row_ = false;
  bool any_joined_lines_ = false;
};

}  // namespace

bool can_delimit(std::string_view text) {
  return text.size() == 1 && text.find_first_of("\"\r\n ") != 0 && (text[0] & 0x80) == 0;
}

std::unique_ptr<record_parser> make_csv_parser(const json::value& schema, csv_setup setup) {
  return std::make_unique<parser>(schema, std::move(setup));
}

}  // namespace millrace::app
