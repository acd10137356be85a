#pragma once

#include "engine/entities/load/plan.hpp"
#include "engine/storage/sqlite/parameters.hpp"

namespace millrace::load {

/// SQL tests, on unqualified columns, that together admit exactly the rows of the selection. Unless
/// `searches`, they stop SQLite from using their columns' indexes, so that it uses the relation's.
/// `run` is a frame of the selection's query, and must outlive the statement.
std::vector<std::string> filter(const selection& rows, query::frame& run, sqlite::parameters& bound,
                                bool searches);

}  // namespace millrace::load
