#pragma once

#include "millrace/error.hpp"

namespace millrace {

/// JD2006. A document that a profile hides gets the same words as one that is not there.
error missing_document(const std::string& collection, const json::value& key);

}  // namespace millrace
