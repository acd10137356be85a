#pragma once

#include "millrace/future.hpp"

namespace millrace {

/// The producer's end of a `future`.
template <class T>
using promise = std::shared_ptr<detail::future_state<T>>;

}  // namespace millrace
