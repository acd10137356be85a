#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <boost/config.hpp>

#include "millrace/json.hpp"

namespace millrace {

/// A sum that is never rounded until it is read, so that the order of its terms does not matter and
/// a term can be taken back without trace. A double counts as the decimal that it prints as.
class exact_sum {
public:
  exact_sum() noexcept;
  exact_sum(const exact_sum& other);
  exact_sum(exact_sum&& other) noexcept;
  exact_sum& operator=(exact_sum other) noexcept;
  ~exact_sum();

  /// Adds `number` `weight` times. A negative weight retracts it, even a NaN or an infinity.
  void add(const json::value& number, std::int64_t weight = 1);
  void add_square(const json::value& number, std::int64_t weight = 1);
  void merge(const exact_sum& other);

  /// An integer if the sum is one that 64 bits hold, and otherwise the nearest double.
  json::value total() const { return mean(1); }

  /// The sum divided by a positive `count`, rounded once in the same way.
  json::value mean(std::uint64_t count) const;

  /// The sample variance, rounded once, of the `count` terms in this sum, at least two, whose
  /// squares add up to `squares`.
  double variance(std::uint64_t count, const exact_sum& squares) const;

  /// A stable form for files. Equal sums give equal bytes, and zero gives none.
  std::string to_bytes() const;

  /// Returns nothing for bytes that `to_bytes` cannot have written.
  static std::optional<exact_sum> from_bytes(std::string_view bytes);

private:
  struct scaled;

  void add_whole(boost::int128_type term);
  scaled& rest();
  scaled finite_part() const;

  boost::int128_type whole_ = 0;              // Integers, until they overflow.
  std::unique_ptr<scaled> rest_;              // Every other finite term.
  std::array<std::int64_t, 3> non_finite_{};  // How many of NaN, +infinity and -infinity.
};

}  // namespace millrace
