#include "app/input/csv_parser.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "app/input/csv_header.hpp"
#include "app/input/csv_totals.hpp"
#include "app/input/lines.hpp"
#include "app/input/text_input.hpp"
#include "engine/text.hpp"

namespace millrace::app {
namespace {

constexpr std::string_view title_advice = "if the header is further down, pass --header-line N";

// The usual delimiters that `line` holds outside quotes, each once.
std::string delimiters_in(std::string_view line) {
  std::string found;
  bool quoted = false;
  for (const char c : line) {
    quoted ^= c == '"';
    const bool delimits = c == ',' || c == ';' || c == '\t' || c == '|';
    if (delimits && !quoted && found.find(c) == std::string::npos) found += c;
  }
  return found;
}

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

class parser final : public record_parser {
public:
  parser(const json::value& schema, const csv_options& options)
      : document_{schema}, options_{options} {}

  void feed(std::string_view text, std::vector<record>& out) override {
    lines_.feed(text, [&](const line& next) { take_line(next, out); });
  }

  void finish(std::vector<record>& out) override {
    lines_.finish([&](const line& next) { take_line(next, out); });
    if (inside_row()) refuse("a quote in this row is never closed");
    if (options_.header_line && !header_)
      refuse(fmt::format("the file ends with no header from line {} on", *options_.header_line));
  }

  place current() const override { return {row_line_.value_or(lines_.number())}; }

private:
  bool inside_row() const { return rows_ && rows_->inside_row(); }

  void take_line(const line& next, std::vector<record>& out) {
    if (next.too_long) throw record_too_large();
    if (!inside_row() && (is_blank(next.text) || take_preamble(next))) return;
    header_ ? require_utf8(next.text) : require_plain_text(next.text);
    inside_row() ? continue_row(next) : start_row(next);
    const auto* row = rows_->feed(next.text);
    if (row == nullptr) return;
    if (!is_empty(*row)) header_ ? take_row(*row, out) : take_header(*row);
    row_line_.reset();
  }

  // Returns whether the line is one of those above the header.
  bool take_preamble(const line& next) {
    if (!std::exchange(any_line_, true) && next.number != options_.header_line)
      if (const auto declared = declared_delimiter(next.text)) {
        if (!options_.delimiter) options_.delimiter = declared;
        return true;
      }
    return next.number < options_.header_line;
  }

  void start_row(const line& first) {
    row_line_ = first.number;
    if (!header_) {
      delimiter_ = options_.delimiter ? options_.delimiter : find_delimiter(first.text);
      rows_.emplace(delimiter_.value_or(','));
    } else if (!delimiter_ && !header_->names_a_member() && !delimiters_in(first.text).empty()) {
      refuse(fmt::format("the row has several cells, but the header on line {} has one; {}",
                         header_line_, title_advice));
    }
  }

  // A header whose first cell has a line break shows its delimiter only after that cell's quotes.
  void continue_row(const line& next) {
    if (header_ || delimiter_) return;
    delimiter_ = find_delimiter('"' + std::string{next.text});
    if (delimiter_) rows_->set_delimiter(*delimiter_);
  }

  static std::optional<char> find_delimiter(std::string_view header) {
    const auto found = delimiters_in(header);
    if (found.size() > 1)
      refuse(
          fmt::format("either '{}' or '{}' could separate this header's cells; pass "
                      "--delimiter or, {}",
                      found[0], found[1], title_advice));
    return found.empty() ? std::nullopt : std::optional{found.front()};
  }

  void take_header(const csv_row& names) {
    header_line_ = *row_line_;
    const number_style numbers{options_.decimal_mark, delimiter_ == ';'};
    header_.emplace(names, document_, numbers);
    if (options_.on_header) options_.on_header(header_->names(), numbers);
    const auto members = document_.member_names();
    if (!options_.header_line && !members.empty() && !header_->names_a_member())
      refuse(fmt::format("this is no header, since it names no member such as \"{}\"; {}",
                         members.front(), title_advice));
  }

  void take_row(const csv_row& row, std::vector<record>& out) {
    if (!header_->fits(row)) refuse_misfit(row);
    if (header_->is_repeated_by(row)) refuse("the header appears again; remove this line");
    if (!options_.keep_totals && totals_.is_total(row))
      refuse("this row totals those above it; remove it, or pass --keep-totals");
    out.push_back({current(), options_.missing.empty() ? header_->document(row)
                                                       : header_->document(without_missing(row))});
    any_row_ = true;
  }

  csv_row without_missing(csv_row row) const {
    for (auto& cell : row)
      if (std::ranges::count(options_.missing, cell.text) > 0) cell = {.bare_empty = true};
    return row;
  }

  [[noreturn]] void refuse_misfit(const csv_row& row) const {
    auto reason =
        row.size() == header_->width()
            ? fmt::format("a cell is in a column that the header on line {} does not name",
                          header_line_)
            : fmt::format("the row has {} cell{}, but the header on line {} has {}", row.size(),
                          row.size() == 1 ? "" : "s", header_line_, header_->width());
    if (!any_row_ || !header_->names_a_member()) reason += fmt::format("; {}", title_advice);
    refuse(std::move(reason));
  }

  shape document_;
  csv_options options_;
  line_splitter lines_;
  std::optional<char> delimiter_;  // Absent if the header has one column.
  std::optional<csv_rows> rows_;
  std::optional<csv_header> header_;
  totals_detector totals_;
  std::optional<std::uint64_t> row_line_;  // Where the row in progress starts.
  std::uint64_t header_line_ = 0;
  bool any_line_ = false;
  bool any_row_ = false;
};

}  // namespace

bool can_delimit(std::string_view text) {
  return text.size() == 1 && text.find_first_of("\"\r\n ") != 0 && (text[0] & 0x80) == 0;
}

std::unique_ptr<record_parser> make_csv_parser(const json::value& schema,
                                               const csv_options& options) {
  return std::make_unique<parser>(schema, options);
}

}  // namespace millrace::app
