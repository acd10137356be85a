#pragma once

#include <span>
#include <variant>

#include "engine/documents/table_set.hpp"
#include "jobs/enqueue.hpp"

namespace millrace {

/// An operation that has been checked and encoded on its caller's thread: a row's write, or a job.
using prepared_write = std::variant<row_write, jobs::new_job>;

std::vector<prepared_write> prepare_writes(const table_set& tables,
                                           std::span<const operation> operations);

/// Roughly the memory that they hold.
std::size_t bytes_of(std::span<const prepared_write> writes);

}  // namespace millrace
