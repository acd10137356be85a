#pragma once

#include "tests/reference/postgres.hpp"
#include "tests/support/support.hpp"

namespace millrace::test {

/// Whether PostgreSQL is installed. If it is not, calls `skip`.
inline bool has_postgres() {
  if (reference::postgres_server::is_installed()) return true;
  skip("PostgreSQL from conda-forge, which ./dev test installs");
  return false;
}

}  // namespace millrace::test
