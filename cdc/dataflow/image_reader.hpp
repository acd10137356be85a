#pragma once

#include "engine/query/plan/plan.hpp"

namespace millrace::relational::dataflow {

/// Reads a scan's columns from whole documents, as the log has them.
class image_reader {
public:
  image_reader(const source& from, std::span<const column_id> wanted);

  /// The document's row, as bytes.
  std::string read(std::int64_t rowid, const json::value& key, std::string_view image) const;

private:
  value undeclared_in(value document, arena& memory) const;

  std::vector<stored_column> columns_;
  std::set<std::string, std::less<>> declared_;
};

}  // namespace millrace::relational::dataflow
