#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

namespace millrace::relational {

/// The bytes that one query may hold. Its threads share it.
class memory_budget {
public:
  explicit memory_budget(std::size_t limit) : limit_{limit} {}

  /// Call it before allocating. Throws JQ2009 if the budget is spent.
  void take(std::size_t bytes);
  void give_back(std::size_t bytes) { used_ -= bytes; }

private:
  std::size_t limit_;
  std::atomic<std::size_t> used_ = 0;
};

/// Memory for things that need no destructor. It is freed all at once, or back to a `scope`'s
/// start.
class arena {
public:
  /// `budget` may be null, and otherwise outlives this.
  explicit arena(memory_budget* budget = nullptr) : budget_{budget} {}
  arena(const arena&) = delete;
  arena& operator=(const arena&) = delete;
  ~arena();

  /// The elements are not initialised.
  template <class T>
  T* allocate(std::size_t count) {
    static_assert(alignof(T) <= alignment && std::is_trivially_destructible_v<T>);
    // NOLINTNEXTLINE(bugprone-sizeof-expression): T may be a pointer.
    const auto size = (count * sizeof(T) + alignment - 1) & ~(alignment - 1);
    if (size > free_.size()) grow(size);
    auto* start = free_.data();
    free_ = free_.subspan(size);
    return reinterpret_cast<T*>(start);
  }

  std::string_view copy(std::string_view bytes);

  /// Counts memory that the owner holds elsewhere, until this is destroyed.
  void charge(std::size_t bytes);
  std::size_t bytes() const { return bytes_; }

  /// Makes all that is allocated during its life free for reuse.
  class scope {
  public:
    explicit scope(arena& of) : of_{of}, free_{of.free_}, used_{of.used_blocks_} {}
    scope(const scope&) = delete;
    ~scope() {
      of_.free_ = free_;
      of_.used_blocks_ = used_;
    }

  private:
    arena& of_;
    std::span<std::byte> free_;
    std::size_t used_;
  };

private:
  static constexpr std::size_t alignment = 8;

  struct block {
    std::unique_ptr<std::byte[]> bytes;  // NOLINT(*-avoid-c-arrays): a vector would zero them.
    std::size_t size;
  };

  void grow(std::size_t size);

  memory_budget* budget_;
  std::vector<block> blocks_;
  std::size_t used_blocks_ = 0;
  std::span<std::byte> free_;
  std::size_t bytes_ = 0;
};

}  // namespace millrace::relational
