#include "app/input/csv_rows.hpp"

#include <new>

#include <fmt/format.h>

#include "app/input/lines.hpp"

namespace millrace::app {

csv_rows::csv_rows(char delimiter) {
  // Without CSV_STRICT, one stray quote would silently join rows.
  csv_init(&parser_, CSV_STRICT | CSV_REPALL_NL | CSV_EMPTY_IS_NULL);
  set_delimiter(delimiter);
  csv_set_blk_size(&parser_, std::size_t{64} << 10);
}

csv_rows::~csv_rows() {
  csv_free(&parser_);
}

const csv_row* csv_rows::feed(std::string_view line) {
  if (!inside_row_) {
    row_.clear();
    row_bytes_ = 0;
  }
  inside_row_ = true;
  row_bytes_ += line.size();
  if (row_bytes_ > max_record_bytes) throw record_too_large("; is a closing quote missing?");
  if (csv_parse(&parser_, line.data(), line.size(), on_cell, on_row, this) < line.size()) {
    if (csv_error(&parser_) != CSV_EPARSE) throw std::bad_alloc{};
    throw error{errc::bad_input,
                R"(a quote is out of place; write a cell that holds one like "5"" nail")"};
  }
  if (row_.size() > max_csv_columns)
    throw error{errc::limit_exceeded,
                fmt::format("a row may have at most {} cells", max_csv_columns)};
  return inside_row_ ? nullptr : &row_;
}

void csv_rows::on_cell(void* text, std::size_t size, void* self) {
  auto& row = static_cast<csv_rows*>(self)->row_;
  if (row.size() > max_csv_columns) return;
  if (text == nullptr)
    row.push_back({.bare_empty = true});
  else
    row.push_back({.text = {static_cast<const char*>(text), size}});
}

void csv_rows::on_row(int /*terminator*/, void* self) {
  static_cast<csv_rows*>(self)->inside_row_ = false;
}

}  // namespace millrace::app
