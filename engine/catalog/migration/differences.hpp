#pragma once

#include "engine/model/model.hpp"

namespace millrace::migrating {

bool has_same_key(const collection_model& former, const collection_model& wanted);

/// How two definitions of a table differ, in words for a migration's report.
std::string differences(const collection_model& former, const collection_model& wanted);

}  // namespace millrace::migrating
