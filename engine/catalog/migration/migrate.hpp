#pragma once

#include "engine/catalog/registration.hpp"
#include "millrace/migration.hpp"

namespace millrace {

/// Does what `migrate` promises, for the tables and the definitions of one open.
/// `begin` and `define_more` are the first and the last part of its transaction.
std::vector<migration_step> migrate_file(database_file& file, const table_set& tables,
                                         registration& wanted, const options& settings,
                                         const migration_options& how, environment& env,
                                         const registration::definer& begin,
                                         const registration::definer& define_more);

}  // namespace millrace
