#pragma once

#include "engine/environment.hpp"
#include "millrace/migration.hpp"

namespace millrace {

/// Does what `migrate` promises, in `env`.
std::vector<migration_step> migrate_file(const json::value& model, const options& settings,
                                         const migration_options& how, environment& env);

}  // namespace millrace
