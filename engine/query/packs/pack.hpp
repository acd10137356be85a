#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "engine/json/exact_sum.hpp"
#include "engine/query/real.hpp"
#include "millrace/operators.hpp"

// What the built-in packs share. They use only the public registry, as a user's own pack would.
namespace millrace::query {

/// An operand of kind `numbers`. Reading it polls the query's deadline.
class series {
public:
  series(const operator_call& call, std::size_t i) : call_{call}, values_{call[i].get_array()} {}

  std::size_t size() const { return values_.size(); }
  double operator[](std::size_t i) const { return real_of(exact(i)); }

  const json::value& exact(std::size_t i) const {
    call_.checkpoint();
    return values_[i];
  }

  /// These do not depend on the order of the values. They need one value, and two.
  json::value mean() const;
  double sample_variance() const;

private:
  const operator_call& call_;
  const json::array& values_;
};

/// An operator that is a function of doubles.
template <class... Reals>
query_operator formula(double (*compute)(Reals...), bool pushable) {
  return {.operands = std::vector(sizeof...(Reals), operand_kind::number),
          .run =
              [compute](const operator_call& call) {
                return [&]<std::size_t... I>(std::index_sequence<I...>) {
                  return canonical_number(compute(real_of(call[I])...));
                }(std::index_sequence_for<Reals...>{});
              },
          .pushable = pushable};
}

}  // namespace millrace::query
