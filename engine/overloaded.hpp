#pragma once

namespace millrace {

/// One visitor for `std::visit` out of a lambda for each alternative.
template <class... Cases>
struct overloaded : Cases... {
  using Cases::operator()...;
};

template <class... Cases>
overloaded(Cases...) -> overloaded<Cases...>;

}  // namespace millrace
