#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "app/commands/output.hpp"
#include "app/input/read_records.hpp"
#include "millrace/store.hpp"

namespace millrace::app {

struct import_progress {
  std::uint64_t documents = 0;
  std::optional<double> fraction;  ///< Of the file, if its size is known.
};

struct import_request {
  std::string collection;
  read_options file;
  bool create = false;                 ///< Whether a missing collection is added to the model.
  bool new_keys = false;               ///< Whether keys are allocated in place of each `_key`.
  std::optional<std::uint64_t> batch;  ///< Documents in a commit. By default, all of them.
  std::function<void(const import_progress&)> on_progress;
};

/// Inserts every document of `input`, and writes `{"collection", "imported", "position"}`.
/// An error names the record's place, and how many documents earlier batches have committed.
/// Returns what the user should be told. It never holds the write lock while it waits for input.
std::vector<std::string> import_documents(const store& db, text_input& input,
                                          const import_request& request, output& out);

}  // namespace millrace::app
