#pragma once

#include <string>
#include <vector>

#include "app/input/csv_column.hpp"
#include "app/input/csv_rows.hpp"

namespace millrace::app {

/// Whether a column called `name` would fill a member that `document` declares.
bool names_member(std::string_view name, const shape& document);

/// A header's columns, each tied to a member of the schema. It turns rows into documents.
class csv_header {
public:
  struct column {
    std::string heading;  ///< As the file has it. A blank or repeated one gets a name of its own.
    csv_column cells;
    std::vector<std::string> path;
    bool declared = false;
    bool required = false;
    bool any_text = false;
  };

  /// `options` and `digits` must outlive it. Throws MR2004 if two columns name one member.
  csv_header(const csv_row& headings, const shape& document, char delimiter,
             const csv_options& options, digit_check& digits);

  const std::vector<column>& columns() const { return columns_; }
  std::size_t width() const { return columns_.size(); }
  char delimiter() const { return delimiter_; }

  /// Whether any column is a member that the schema declares.
  bool names_a_member() const;

  /// Whether `row` is this header again, as where two files were joined.
  bool is_repeated_by(const csv_row& row) const;

  /// Whether this is more like a title, padded with empty cells, than the header of `row`.
  bool is_title_of(const csv_row& row) const;

  /// Whether `row` reads as a document that has at least one value other than text.
  bool could_read(const csv_row& row) const;

  /// The document for a row of this width, which is provisional while a column is in doubt. An
  /// error names the column.
  json::value document(const csv_row& row, std::uint64_t line);

  /// The line of a cell that has left its column in doubt.
  std::optional<std::uint64_t> line_in_doubt() const;

  /// Ends that doubt, when no more rows will come, or throws MR2004.
  void settle_next();

  void add_notes(std::vector<std::string>& notes) const;

private:
  void refuse_overlap() const;

  std::vector<column> columns_;
  char delimiter_;
};

}  // namespace millrace::app
