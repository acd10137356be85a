#pragma once

#include <type_traits>
#include <utility>

namespace millrace::query {

template <class Signature>
class function_ref;

/// A callback parameter that never allocates. It must not outlive the callable that it refers to.
template <class Result, class... Arguments>
class function_ref<Result(Arguments...)> {
public:
  template <class Callable>
    requires std::is_invocable_r_v<Result, const Callable&, Arguments...>
  function_ref(const Callable& callable)
      // NOLINTNEXTLINE(performance-unnecessary-value-param): they are forwarded.
      : callable_{&callable}, call_{[](const void* target, Arguments... arguments) -> Result {
          return (*static_cast<const Callable*>(target))(std::forward<Arguments>(arguments)...);
        }} {}

  Result operator()(Arguments... arguments) const {
    return call_(callable_, std::forward<Arguments>(arguments)...);
  }

private:
  const void* callable_;
  Result (*call_)(const void*, Arguments...);
};

}  // namespace millrace::query
