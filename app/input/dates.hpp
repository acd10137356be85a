#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace millrace::app {

/// How to read a date such as 01/02/2024.
enum class date_order { day_first, month_first };

/// The RFC 3339 form of a date with a four-digit year, such as 31.01.2024, 2024/01/31, 31 Jan 2024
/// or January 31, 2024. A time of midnight may follow it, as spreadsheets write.
std::optional<std::string> read_date(std::string_view text, date_order order);

/// The RFC 3339 form of such a date, followed by a time of day and its offset from UTC.
std::optional<std::string> read_date_time(std::string_view text, date_order order);

/// Whether all the texts of a column or a member are dates, or all are times with an offset.
class time_survey {
public:
  /// JSON is stored as it is written, so it must be in the format already.
  void add_string(std::string_view text);
  /// The import rewrites a cell such as `2024-01-31 09:30+01`. It must start as RFC 3339 does.
  void add_cell(std::string_view text);

  /// "date" or "date-time", as a schema names them. Empty if the texts are neither.
  std::string_view format() const { return format_.value_or(""); }

  /// A notice for times that all lack an offset, and so have no format.
  void explain(std::string_view name, std::vector<std::string>& notes) const;

private:
  bool is_ruled_out() const { return format_ == ""; }

  std::optional<std::string_view> format_;
  std::optional<bool> all_lack_offset_;
};

}  // namespace millrace::app
