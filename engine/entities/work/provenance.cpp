#include "engine/entities/work/provenance.hpp"

namespace millrace::work {
namespace {

constexpr std::size_t most_reads = 1000;

// The ordinary heap, under an address of its own.
class heap_alias final : public json::memory_resource {
  void* do_allocate(std::size_t bytes, std::size_t alignment) override {
    return heap_->allocate(bytes, alignment);
  }
  void do_deallocate(void* block, std::size_t bytes, std::size_t alignment) override {
    heap_->deallocate(block, bytes, alignment);
  }
  bool do_is_equal(const json::memory_resource& other) const noexcept override {
    return this == &other;
  }

  json::storage_ptr heap_;
};

}  // namespace

json::storage_ptr provenance::storage_for(read_number read) {
  if (recent_.size() == most_reads) recent_.pop_back();
  return recent_.emplace_front(json::make_shared_resource<heap_alias>(), read).first;
}

read_number provenance::read_of(const json::value& document) const {
  for (const auto& [storage, read] : recent_)
    if (storage.get() == document.storage().get()) return read;
  return 0;
}

}  // namespace millrace::work
