#pragma once

#include <memory>

#include "app/server/caller.hpp"
#include "app/server/jwt.hpp"
#include "millrace/store.hpp"

namespace millrace::server {

/// SHA-256, in hexadecimal.
std::string digest(std::string_view text);

/// Tells who a token belongs to. It keeps only digests of the fixed tokens.
class keyring {
public:
  /// Reads the secrets from the environment. Throws MR0001 for a secret that is missing or unfit,
  /// for a grant that does not fit the store, or if a token that it made would be printed to the
  /// journal.
  keyring(const server_settings& settings, const store& db);

  /// The admin token that it made, if none was configured.
  const std::optional<std::string>& made_token() const { return made_token_; }

  /// Throws MR2016, or MR2017 for a JWT that lacks a claim which the predicates use.
  std::shared_ptr<const caller> identify(std::string_view token) const;

private:
  struct entry {
    std::string digest;
    std::shared_ptr<const caller> owner;
  };

  void add(std::string_view token, std::string name, const grant& granted);
  std::shared_ptr<const caller> end_user(std::string_view token) const;

  std::vector<entry> tokens_;
  std::optional<std::string> made_token_;
  std::optional<jwt_settings> jwt_;
  std::optional<jwt_verifier> verifier_;
};

}  // namespace millrace::server
