#include "app/cli/table.hpp"

#include <algorithm>
#include <utility>

#include "app/cli/terminal.hpp"

namespace millrace::app {
namespace {

constexpr std::size_t max_page_rows = 1000;
constexpr std::size_t max_page_bytes = std::size_t{1} << 20;
// A longer cell pushes the rest of its own row aside, and no other.
constexpr std::size_t max_column_width = 60;
// An item with more members is one cell.
constexpr std::size_t max_columns = 64;

}  // namespace

void text_table::write(const json::value& item) {
  if (columns_.size() > max_columns) {
    flush();
    columns_.clear();
  }
  page_.emplace_back();
  const auto* members = item.if_object();
  if (members == nullptr || members->empty() || members->size() > max_columns)
    place("value", item);
  else
    for (const auto& member : *members) place(member.key(), member.value());
  if (page_.size() >= max_page_rows || page_bytes_ >= max_page_bytes) flush();
}

void text_table::flush() {
  if (page_.empty()) return;
  std::string text;
  if (columns_ != printed_columns_) text = (printed_columns_.empty() ? "" : "\n") + heading();
  for (const auto& cells : std::exchange(page_, {})) text += render(cells);
  printed_columns_ = columns_;
  page_bytes_ = 0;
  print(before_ + text + after_);
}

void text_table::place(std::string_view name, const json::value& value) {
  auto found = std::ranges::find(columns_, name, &column::name);
  if (found == columns_.end())
    found = columns_.insert(found, {std::string{name}, display_width(printable(name))});
  auto text = value.is_string() ? printable(value.get_string()) : printable(to_json(value));
  found->width = std::min(max_column_width, std::max(found->width, display_width(text)));
  found->numeric &= value.is_number() || value.is_null();
  page_bytes_ += text.size();
  page_.back().resize(columns_.size());
  page_.back()[found - columns_.begin()] = std::move(text);
}

std::string text_table::heading() const {
  row names;
  row rules;
  for (const auto& each : columns_) {
    names.push_back(printable(each.name));
    rules.emplace_back(each.width, '-');
  }
  return render(names) + render(rules);
}

std::string text_table::render(const row& cells) const {
  std::string line;
  for (std::size_t i = 0; i < cells.size(); ++i) {
    const auto width = columns_[i].width;
    const std::string padding(width - std::min(width, display_width(cells[i])), ' ');
    line += (columns_[i].numeric ? padding + cells[i] : cells[i] + padding) + "  ";
  }
  line.erase(line.find_last_not_of(' ') + 1);
  return line + '\n';
}

}  // namespace millrace::app
