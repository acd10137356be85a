#pragma once

#include "engine/query/plan/plan.hpp"
#include "engine/storage/sqlite/jsonb.hpp"
#include "engine/storage/sqlite/query_dialect.hpp"
#include "engine/storage/sqlite/statement.hpp"

// From SQLite's rows to columns of values.
namespace millrace::relational {

/// Where some columns of a table lie in its rows.
class row_layout {
public:
  /// The first `tested` columns can be decoded apart from the others.
  row_layout(const collection_model& table, std::vector<stored_column> wanted, std::size_t tested);

  const std::vector<stored_column>& columns() const { return columns_; }
  std::size_t tested() const { return tested_; }

  /// What a statement selects.
  const sql::fragments& selected() const { return selected_; }

private:
  friend class row_reader;

  /// A top-level member of the JSONB, and the columns that lie at it or within it.
  struct member {
    std::string name;
    std::vector<std::size_t> columns;
  };

  /// Columns that one pass over a row decodes.
  struct stage {
    std::vector<std::pair<std::size_t, std::size_t>> from_fields;
    std::vector<member> members;
    std::vector<std::size_t> from_root;
    std::optional<std::size_t> rest;
  };

  void place(std::size_t column, stage& into);
  void add_field(std::size_t column, std::string sql, const column_model* model, stage& into);

  const collection_model* table_;
  std::vector<stored_column> columns_;
  std::size_t tested_;
  sql::fragments selected_;  // The fields, which are SQLite's own values, and then the JSONB.
  std::vector<const column_model*> fields_;  // Null for the key and the rowid.
  std::array<stage, 2> stages_;
  std::set<std::string, std::less<>> declared_;
};

/// A column's value, from the element that the first `steps_taken` of its path lead to.
value read_within(jsonb::element found, const stored_column& column, std::size_t steps_taken,
                  arena& memory);

/// Reads a statement that selects a layout, a batch at a time.
class row_reader {
public:
  /// Both outlive this.
  row_reader(const row_layout& layout, sqlite::statement& rows) : layout_{layout}, rows_{rows} {}

  /// Copies up to `most` rows, or fewer if they are large. Returns how many, which is 0 at the end.
  /// `after_each` may look at the statement's row.
  std::size_t fetch(std::size_t most, arena& memory, function_ref<void()> after_each);

  /// Each gives columns of the batch in `rows`. `columns` has a vector for each of the layout's.
  void decode_tested(selection rows, std::span<value* const> columns, arena& memory) const;
  void decode_others(selection rows, std::span<value* const> columns, arena& memory) const;

private:
  value read_field(std::size_t field, arena& memory) const;
  void decode(const row_layout::stage& stage, std::uint32_t row, std::span<value* const> columns,
              arena& memory) const;

  const row_layout& layout_;
  sqlite::statement& rows_;
  bool is_done_ = false;
  value* fields_ = nullptr;  // Row by row.
  std::string_view* documents_ = nullptr;
};

/// A column of some rows, which owns its bytes.
struct decoded_column {
  arena memory;
  std::vector<value> values;

  std::size_t bytes() const { return memory.bytes() + values.capacity() * sizeof(value); }
};

using shared_column = std::shared_ptr<const decoded_column>;

/// Decodes all the columns of up to `most` rows. It stops early once they take `most_bytes`.
std::vector<shared_column> decode_rows(row_reader& from, std::size_t width, std::size_t most,
                                       std::size_t most_bytes, function_ref<void()> after_each);

}  // namespace millrace::relational
