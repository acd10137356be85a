#include "app/server/assets.hpp"

#include <algorithm>

namespace millrace::server {
namespace {

const char* type_of(std::string_view name) {
  if (name.ends_with(".html")) return "text/html; charset=utf-8";
  if (name.ends_with(".css")) return "text/css; charset=utf-8";
  if (name.ends_with(".js")) return "text/javascript; charset=utf-8";
  return name.ends_with(".svg") ? "image/svg+xml" : "application/json";
}

}  // namespace

const asset* find_asset(std::string_view name) {
  const auto all = all_assets();
  const auto found = std::ranges::find(all, name, &asset::name);
  return found == all.end() ? nullptr : &*found;
}

response asset_response(const asset& file) {
  response reply{.body = std::string{file.text}};
  reply.headers.emplace_back("Content-Type", type_of(file.name));
  // A page can load nothing from elsewhere, be framed by nobody, and turn no text into markup.
  reply.headers.emplace_back("Content-Security-Policy",
                             "default-src 'self'; base-uri 'none'; form-action 'none'; "
                             "frame-ancestors 'none'; require-trusted-types-for 'script'");
  return reply;
}

}  // namespace millrace::server
