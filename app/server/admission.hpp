#pragma once

#include "app/server/routes.hpp"
#include "app/server/tokens.hpp"

namespace millrace::server {

/// Checks each request's host, origin, token and share, and hands it to its route.
/// `keys` must outlive it.
request_handler make_request_handler(std::shared_ptr<service> server, const keyring& keys);

}  // namespace millrace::server
