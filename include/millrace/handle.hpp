#pragma once

#include <memory>
#include <utility>

namespace millrace::detail {

/// Throws MR2005.
[[noreturn]] void throw_moved_from();

/// What a public handle points to. Once the handle is moved from, using it throws MR2005.
template <class T>
class handle : public std::shared_ptr<T> {
public:
  handle(std::shared_ptr<T> target) noexcept : std::shared_ptr<T>{std::move(target)} {}

  const handle& checked() const {
    if (this->get() == nullptr) throw_moved_from();
    return *this;
  }
  T& operator*() const { return *operator->(); }
  T* operator->() const { return checked().get(); }
};

}  // namespace millrace::detail
