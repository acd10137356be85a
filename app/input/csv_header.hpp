#pragma once

#include <string>
#include <vector>

#include "app/input/csv_cell.hpp"
#include "app/input/csv_rows.hpp"

namespace millrace::app {

/// A header's columns, each tied to a member of the schema, and so the way from a row to a
/// document.
class csv_header {
public:
  /// Throws MR2004 if two columns name one member.
  csv_header(const csv_row& names, const shape& document, number_style numbers);

  std::size_t width() const { return columns_.size(); }

  /// The names of the columns that have one.
  std::vector<std::string> names() const;

  /// Whether any column is a member that the schema declares.
  bool names_a_member() const;

  /// Whether `row` is this header again, as where two files were joined.
  bool is_repeated_by(const csv_row& row) const;

  /// Whether `row` has a cell for each column, and no text where the header has no name.
  bool fits(const csv_row& row) const;

  /// The document for a row that fits. An error names the column.
  json::value document(const csv_row& row) const;

private:
  struct column {
    std::string name;
    std::vector<std::string> path;
    value_types types;
    bool declared = false;
    bool required = false;
  };

  static column find_column(std::string_view name, const shape& document);
  void refuse_overlap() const;
  std::optional<json::value> value_of(const csv_cell& cell, const column& under) const;

  std::vector<column> columns_;
  number_style numbers_;
};

}  // namespace millrace::app
