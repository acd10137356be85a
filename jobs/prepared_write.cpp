#include "jobs/prepared_write.hpp"

#include "engine/overloaded.hpp"

namespace millrace {

std::vector<prepared_write> prepare_writes(const table_set& tables,
                                           std::span<const operation> operations) {
  std::vector<prepared_write> writes;
  writes.reserve(operations.size());
  const overloaded add{[&](const op::enqueue& job) { writes.emplace_back(jobs::new_job{job}); },
                       [&](const auto& write) { writes.emplace_back(tables.prepare(write)); }};
  for (const auto& one : operations) std::visit(add, one);
  return writes;
}

std::size_t bytes_of(std::span<const prepared_write> writes) {
  const overloaded held{[](const row_write& write) { return write.bytes; },
                        [](const jobs::new_job& job) { return job.bytes(); }};
  std::size_t bytes = writes.size_bytes();
  for (const auto& write : writes) bytes += std::visit(held, write);
  return bytes;
}

}  // namespace millrace
