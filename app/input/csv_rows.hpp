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

enum class quoting {
  standard,  ///< A quote that starts a cell encloses it. Any other is text.
  none,      ///< Every quote is text.
  unknown,  ///< As `standard`, but `"Heroes" (live)` is text, and a file may not mix the two kinds.
};

inline constexpr std::string_view quotes_advice = "if quotes are only text here, pass --quotes no";

/// Cuts lines into rows of cells with libcsv, which drops the spaces around a cell outside quotes.
class csv_rows {
public:
  csv_rows(char delimiter, quoting quotes);
  csv_rows(const csv_rows&) = delete;
  csv_rows& operator=(const csv_rows&) = delete;
  ~csv_rows();

  /// Takes one line with its end. Returns the row that it completes, valid until the next call, or
  /// null if the line ends inside quotes. Throws MR2004 for a stray quote, MR2002 past a limit.
  const csv_row* feed(std::string_view line);

  bool inside_row() const { return inside_row_; }

  /// Whether the last row spans lines that, if quotes were text, would each be a row as wide.
  bool could_be_several() const { return lines_ > 1 && cells_in_each_line_ == row_.size(); }

private:
  void count_line(std::string_view line);
  void start_cell(std::string_view start);
  void parse(std::string_view text);
  static void on_cell(void* text, std::size_t size, void* self);
  static void on_row(int terminator, void* self);

  ::csv_parser parser_{};
  char delimiter_;
  quoting quotes_;
  csv_row row_;
  std::size_t row_bytes_ = 0;
  std::size_t lines_ = 0;
  std::size_t cells_in_each_line_ = 0;  // 0 if they differ.
  bool inside_row_ = false;
  bool inside_cell_ = false;
  bool any_enclosing_quote_ = false;
  bool any_quote_as_text_ = false;
};

}  // namespace millrace::app
