#include "app/relay/tls.hpp"

#include <chrono>

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>

#include "millrace/error.hpp"

namespace millrace::relay {
namespace {

using clock = std::chrono::steady_clock;

// What the client allows for the other steps of connecting.
constexpr std::chrono::seconds handshake_patience{2};

// The client makes a context, and runs a whole handshake, on one thread.
thread_local SSL_CTX* newest_context = nullptr;
thread_local clock::time_point handshake_deadline;

// The socket blocks, so each read and write is first waited for here.
long await_socket(BIO* socket, int operation, const char* /*data*/, std::size_t /*size*/,
                  int /*argi*/, long /*argl*/, int result, std::size_t* /*done*/) {
  if (operation != BIO_CB_READ && operation != BIO_CB_WRITE) return result;
  pollfd wanted{static_cast<int>(BIO_get_fd(socket, nullptr)),
                static_cast<short>(operation == BIO_CB_READ ? POLLIN : POLLOUT)};
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(handshake_deadline - clock::now());
  if (left.count() > 0 && poll(&wanted, 1, static_cast<int>(left.count())) > 0) return result;
  ERR_clear_error();  // The client reports the oldest queued error.
  ERR_raise(ERR_LIB_BIO, BIO_R_CONNECT_TIMEOUT);
  return -1;
}

void on_progress(const SSL* session, int step, int /*result*/) {
  if (step == SSL_CB_HANDSHAKE_START) {
    handshake_deadline = clock::now() + handshake_patience;
    BIO_set_callback_ex(SSL_get_rbio(session), await_socket);
  }
  if (step == SSL_CB_HANDSHAKE_DONE) BIO_set_callback_ex(SSL_get_rbio(session), nullptr);
}

void on_new_context(void* context, void* /*data*/, CRYPTO_EX_DATA* /*all*/, int /*index*/,
                    long /*argl*/, void* /*argp*/) {
  newest_context = static_cast<SSL_CTX*>(context);
  SSL_CTX_set_info_callback(newest_context, on_progress);
}

}  // namespace

void limit_tls_handshakes() {
  [[maybe_unused]] static const int once =
      SSL_CTX_get_ex_new_index(0, nullptr, on_new_context, nullptr, nullptr);
}

void clear_trusted_authorities(natsOptions* options) {
  limit_tls_handshakes();
  newest_context = nullptr;
  const bool is_secure = natsOptions_SetSecure(options, true) == NATS_OK;
  auto* const nobody = is_secure && newest_context != nullptr ? X509_STORE_new() : nullptr;
  if (nobody == nullptr)
    throw error{errc::bad_option,
                "this NATS client cannot be made to trust only caFile; build it with the same "
                "OpenSSL as Millrace"};
  SSL_CTX_set_cert_store(newest_context, nobody);
}

}  // namespace millrace::relay
