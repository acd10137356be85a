#pragma once

#include <string>
#include <vector>

#include "app/input/read_records.hpp"

namespace millrace::app {

struct inference {
  json::value schema;
  bool has_text_keys = false;      ///< Whether the file carries keys, and they are no integers.
  std::vector<std::string> notes;  ///< Choices that the user may not expect.
};

/// Previews all of `input`, in flat memory, and gives a schema under which each record imports
/// without loss. Throws whatever the import itself would throw for the file, and MR2004 if it is
/// empty.
inference infer_schema(text_input& input, const read_options& options);

}  // namespace millrace::app
