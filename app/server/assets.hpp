#pragma once

#include <span>

#include "app/server/http.hpp"

// The files of app/server/web, which are built into the program.
namespace millrace::server {

struct asset {
  std::string_view name;
  std::string_view text;
};

std::span<const asset> all_assets();

/// Null if there is none of that name.
const asset* find_asset(std::string_view name);

response asset_response(const asset& file);

}  // namespace millrace::server
