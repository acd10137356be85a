#pragma once

#include <nats/nats.h>

// What the NATS client has no options for. OpenSSL reports each context that the client makes.
namespace millrace::relay {

/// Gives every TLS handshake that the process starts from now on a time limit. Clients from before
/// September 2025 would wait for ever.
void limit_tls_handshakes();

/// Turns TLS on, and takes the system's authorities out of what `options` trust. Throws MR0001.
void clear_trusted_authorities(natsOptions* options);

}  // namespace millrace::relay
