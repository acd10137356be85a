#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace millrace::app {

/// How to read a date such as 01/02/2024.
enum class date_order { day_first, month_first };

/// The RFC 3339 form of a date with a four-digit year, such as 31.01.2024, 2024/01/31, 31 Jan 2024
/// or January 31, 2024. A time of midnight may follow it, as spreadsheets write.
std::optional<std::string> read_date(std::string_view text, date_order order);

/// The RFC 3339 form of such a date, followed by a time of day and its offset from UTC.
std::optional<std::string> read_date_time(std::string_view text, date_order order);

}  // namespace millrace::app
