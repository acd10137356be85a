#include "app/input/csv_rows.hpp"

#include <algorithm>
#include <new>

#include <fmt/format.h>
#include <re2/re2.h>

#include "app/input/lines.hpp"

namespace millrace::app {
namespace {

constexpr unsigned char no_quote = 0xFF;  // UTF-8 never has this byte.

}  // namespace

csv_rows::csv_rows(char delimiter, quoting quotes) : delimiter_{delimiter}, quotes_{quotes} {
  // Without CSV_STRICT, one stray quote would silently join rows.
  csv_init(&parser_, CSV_STRICT | CSV_REPALL_NL | CSV_EMPTY_IS_NULL);
  csv_set_delim(&parser_, delimiter);
  csv_set_quote(&parser_, no_quote);
  csv_set_blk_size(&parser_, std::size_t{64} << 10);
}

csv_rows::~csv_rows() {
  csv_free(&parser_);
}

const csv_row* csv_rows::feed(std::string_view line) {
  if (!inside_row_) {
    row_.clear();
    row_bytes_ = 0;
    lines_ = 0;
  }
  inside_row_ = true;
  row_bytes_ += line.size();
  if (row_bytes_ > max_record_bytes) throw record_too_large("; is a closing quote missing?");
  if (quotes_ == quoting::none || (!inside_cell_ && line.find('"') == std::string_view::npos))
    parse(std::exchange(line, {}));
  else
    count_line(line);
  // Strict libcsv refuses a quote within a cell, so quoting is turned on or off for each.
  while (!line.empty()) {
    const auto piece = line.substr(0, std::min(line.find(delimiter_), line.size() - 1) + 1);
    if (!std::exchange(inside_cell_, true)) start_cell(piece.substr(0, piece.size() - 1));
    parse(piece);
    line.remove_prefix(piece.size());
  }
  if (row_.size() > max_csv_columns)
    throw error{errc::limit_exceeded,
                fmt::format("a row may have at most {} cells", max_csv_columns)};
  return inside_row_ ? nullptr : &row_;
}

void csv_rows::count_line(std::string_view line) {
  if (is_blank(line)) return;
  const auto cells = static_cast<std::size_t>(std::ranges::count(line, delimiter_)) + 1;
  cells_in_each_line_ = ++lines_ == 1 || cells == cells_in_each_line_ ? cells : 0;
}

void csv_rows::start_cell(std::string_view start) {
  static const RE2 goes_on_after_quotes{R"re(^ *"(?:[^"]|"")*" *[^" ])re"};
  const auto quote = start.find('"');
  const bool has_quote = quote != std::string_view::npos;
  const bool enclosed =
      has_quote && quote == start.find_first_not_of(blanks) &&
      (quotes_ == quoting::standard || !RE2::PartialMatch(start, goes_on_after_quotes));
  csv_set_quote(&parser_, enclosed ? '"' : no_quote);
  any_enclosing_quote_ |= enclosed;
  any_quote_as_text_ |= has_quote && !enclosed;
  if (quotes_ == quoting::unknown && any_enclosing_quote_ && any_quote_as_text_)
    throw error{errc::bad_input,
                fmt::format("quotes seem to enclose some cells and to be text in others; {}, or "
                            "else --quotes yes",
                            quotes_advice)};
}

void csv_rows::parse(std::string_view text) {
  if (csv_parse(&parser_, text.data(), text.size(), on_cell, on_row, this) == text.size()) return;
  if (csv_error(&parser_) != CSV_EPARSE) throw std::bad_alloc{};
  throw error{errc::bad_input,
              fmt::format(R"(a quote is out of place; inside quotes, write one twice, as in )"
                          R"("5"" nail", or {})",
                          quotes_advice)};
}

void csv_rows::on_cell(void* text, std::size_t size, void* self) {
  static_cast<csv_rows*>(self)->inside_cell_ = false;
  auto& row = static_cast<csv_rows*>(self)->row_;
  if (row.size() > max_csv_columns) return;
  if (text == nullptr)
    row.push_back({.bare_empty = true});
  else
    row.push_back({.text = {static_cast<const char*>(text), size}});
}

void csv_rows::on_row(int /*terminator*/, void* self) {
  static_cast<csv_rows*>(self)->inside_row_ = false;
  static_cast<csv_rows*>(self)->inside_cell_ = false;
}

}  // namespace millrace::app
