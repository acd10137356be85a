#include "app/input/header_finder.hpp"

#include <algorithm>
#include <set>

#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <re2/re2.h>

#include "app/input/csv_header.hpp"

namespace millrace::app {
namespace {

constexpr std::string_view usual_delimiters = ",;\t|";
constexpr std::size_t max_lines = 100;  // Of a title and the header. A CRLF counts twice.

std::string without_quoted_cells(std::string_view row) {
  static const RE2 quoted{R"re((^|[,;\t|]) *"(?:[^"]|"")*")re"};
  std::string rest{row};
  RE2::GlobalReplace(&rest, quoted, R"(\1)");
  return rest;
}

bool ends_inside_quotes(std::string_view row) {
  static const RE2 opening{R"((^|[,;\t|]) *")"};
  return RE2::PartialMatch(without_quoted_cells(row), opening);
}

}  // namespace

std::string delimiters_in(std::string_view row) {
  auto found = without_quoted_cells(row);
  std::erase_if(found, [](char c) { return usual_delimiters.find(c) == std::string_view::npos; });
  return found;
}

header_finder::header_finder(shape document, std::optional<char> delimiter)
    : document_{std::move(document)},
      separators_{delimiter ? std::string{*delimiter} : std::string{usual_delimiters}} {}

bool header_finder::add(const line& next) {
  if (!header_ && next.text.find_first_not_of(separators_ + "\" \t\r\n") == std::string::npos &&
      !ends_inside_quotes(next.text))
    return false;
  lines_.push_back({next.number, std::string{next.text}});
  bytes_ += next.text.size();
  if (!row_) row_ = {next.number, ""};
  row_->text += next.text;
  if (!header_ || header_->number == row_->number) header_ = row_;
  if (!ends_inside_quotes(row_->text) && choose_row()) return true;
  return lines_.size() >= max_lines || bytes_ > max_record_bytes;
}

std::optional<std::uint64_t> header_finder::header_line() const {
  return header_ ? std::optional{header_->number} : std::nullopt;
}

// A title may have another delimiter than the table, so any of them ends a cell here.
bool header_finder::choose_row() {
  const auto row = *std::exchange(row_, std::nullopt);
  if (document_.member_names().empty() || delimiters_in(row.text).size() >= max_csv_columns)
    return true;

  std::vector<std::string> cells;
  boost::split(cells, row.text, boost::is_any_of(separators_));
  std::set<std::string> members;
  std::size_t filled = 0;
  for (auto& cell : cells) {
    boost::trim_if(cell, boost::is_any_of("\" \t\r\n"));
    filled += cell.empty() ? 0 : 1;
    if (names_member(cell, document_)) members.insert(cell);
  }
  if (members.size() >= std::min<std::size_t>(2, cells.size()) && filled > cells_to_beat_) {
    header_ = row;
    return true;
  }
  // If the first row names one member, only a wider row can replace it. That lets a title such as
  // `Customer,Ann` give way to the real header.
  if (row.number == header_->number && !members.empty()) cells_to_beat_ = filled;
  return false;
}

}  // namespace millrace::app
