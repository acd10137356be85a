#pragma once

#include <string>
#include <vector>

#include "app/commands/import.hpp"
#include "app/commands/project.hpp"

namespace millrace::app {

/// Whether the project's model has this collection or entity. It need have no config.
bool has_collection(const project& files, const std::string& name);

/// Imports into a new collection, inferred from `input`. The model gains it, and a config is
/// written if there is none, only once the documents are in. Returns what the user should be told.
std::vector<std::string> import_new(const project& files, text_input& input,
                                    const import_request& request, output& out);

}  // namespace millrace::app
