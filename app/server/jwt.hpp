#pragma once

#include <chrono>
#include <memory>

#include <openssl/types.h>

#include "config/server.hpp"

namespace millrace::server {

struct verified_jwt {
  json::object claims;
  std::chrono::system_clock::time_point expires;
};

/// Checks signed JSON Web Tokens (RFC 7515 and 7519) against one key.
class jwt_verifier {
public:
  /// `key` is a shared secret, or a public key in PEM form. Throws MR0001 unless it fits the
  /// algorithm.
  jwt_verifier(const jwt_settings& settings, std::string key);

  /// Throws MR2016 unless the token is signed with the key, is current, and is meant for this
  /// server.
  verified_jwt verify(std::string_view token) const;

private:
  bool has_signed(std::string_view text, const std::string& signature) const;
  void require_audience(const json::object& claims) const;

  std::string algorithm_;
  std::optional<std::string> issuer_;
  std::optional<std::string> audience_;
  std::string secret_;
  std::shared_ptr<EVP_PKEY> public_key_;
};

}  // namespace millrace::server
