#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "app/input/dates.hpp"

namespace millrace::app {

/// What the user says of a CSV file, where the file itself leaves a doubt.
struct csv_options {
  std::optional<char> delimiter;
  std::optional<char> decimal_mark;
  std::optional<std::uint64_t> header_line;
  std::optional<date_order> dates;
  std::optional<bool> quotes;        ///< Whether quotes enclose cells, or are only text.
  bool keep_totals = false;          ///< Whether a row of totals is a document, or an error.
  std::vector<std::string> missing;  ///< Cells that stand for no value, as TEXT or COLUMN=TEXT.
  std::vector<std::string> columns;  ///< In place of a header.
  std::vector<std::string> text;     ///< Columns to infer as text, whatever they hold.
};

}  // namespace millrace::app
