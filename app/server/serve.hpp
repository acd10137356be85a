#pragma once

#include "app/commands/work.hpp"

namespace millrace::server {

/// Told the server's URL once it accepts requests, and the admin token if it had to make one.
using announcer = std::function<void(const std::string& url, const std::optional<std::string>&)>;

/// Does what `work` does and serves HTTP, until `stop` or until either fails.
void serve(const store& db, const config& settings, const app::work_options& options,
           const std::stop_token& stop, const announcer& announce);

}  // namespace millrace::server
