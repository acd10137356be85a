#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <csv.h>

namespace millrace::app {

inline constexpr std::size_t max_csv_columns = 16384;

struct csv_cell {
  std::string text;
  bool bare_empty = false;  ///< Nothing at all, as opposed to `""`.
};

using csv_row = std::vector<csv_cell>;

/// Cuts lines into rows of cells with libcsv, which drops the spaces around a cell outside quotes.
class csv_rows {
public:
  explicit csv_rows(char delimiter);
  csv_rows(const csv_rows&) = delete;
  csv_rows& operator=(const csv_rows&) = delete;
  ~csv_rows();

  /// Takes one line with its end. Returns the row that it completes, valid until the next call, or
  /// null if the line ends inside quotes. Throws MR2004 for a stray quote, MR2002 past a limit.
  const csv_row* feed(std::string_view line);

  /// For the text that is still to come.
  void set_delimiter(char delimiter) { csv_set_delim(&parser_, delimiter); }

  bool inside_row() const { return inside_row_; }

private:
  static void on_cell(void* text, std::size_t size, void* self);
  static void on_row(int terminator, void* self);

  ::csv_parser parser_{};
  csv_row row_;
  std::size_t row_bytes_ = 0;
  bool inside_row_ = false;
};

}  // namespace millrace::app
