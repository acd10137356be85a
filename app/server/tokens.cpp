#include "app/server/tokens.hpp"

#include <array>
#include <cstdlib>

#include <fmt/format.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/rand.h>
#include <sys/stat.h>
#include <unistd.h>

#include "app/server/claims.hpp"
#include "config/files.hpp"
#include "engine/json/writer.hpp"

namespace millrace::server {
namespace {

using bytes32 = std::array<unsigned char, 32>;

std::string hex(const bytes32& bytes) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string text;
  text.reserve(2 * bytes.size());
  for (const auto byte : bytes) text.append({digits[byte >> 4], digits[byte & 15]});
  return text;
}

// systemd.exec(5): JOURNAL_STREAM has the device and inode of the stream that leads there.
bool prints_to_journal() {
  const auto* stream = std::getenv("JOURNAL_STREAM");
  struct stat out{};
  return stream != nullptr && fstat(STDOUT_FILENO, &out) == 0 &&
         stream == fmt::format("{}:{}", out.st_dev, out.st_ino);
}

std::string random_token() {
  if (prints_to_journal())
    throw error{errc::bad_option,
                "no token is configured, and one made here would be printed to the journal; set "
                "MILLRACE_TOKEN in the unit's EnvironmentFile"};
  bytes32 bytes{};
  if (RAND_bytes(bytes.data(), bytes.size()) != 1)
    throw error{errc::bad_option, "no random token can be made; set MILLRACE_TOKEN"};
  return hex(bytes);
}

std::string secret_in(const std::string& variable) {
  const auto* value = std::getenv(variable.c_str());
  if (value == nullptr || *value == 0)
    throw error{errc::bad_option, fmt::format("the variable {} is empty or not set", variable)};
  return value;
}

std::string key_of(const jwt_settings& settings) {
  auto key =
      settings.key_file.empty() ? secret_in(settings.env) : read_small_file(settings.key_file);
  key.erase(key.find_last_not_of("\r\n") + 1);
  return key;
}

// Finds now what would otherwise fail on a caller's first request.
void require_fit(const store& db, const grant& granted) {
  auto writes = granted.write_predicates.value_or(std::map<std::string, json::value>{});
  const caller bearer{"", granted};
  for (const auto& entry : writes) bearer.require_readable(db.collection(entry.first).name());
  std::erase_if(writes, [](const auto& entry) { return entry.second.is_bool(); });
  db.explain(1, {.profile = granted.profile});
  db.explain(1, {.profile = profile{.predicates = writes}});
}

// A claim's type is not known yet, so the grant must fit with texts, or else with numbers.
void require_fit_with_claims(const store& db, const grant& written) {
  const auto fit = [&](const json::value& sample) {
    require_fit(db, with_claims(written, [&](std::string_view) { return sample; }));
  };
  try {
    fit("claim");
  } catch (const error& with_texts) {
    try {
      fit(1);
    } catch (const error&) {
      throw error{with_texts};
    }
  }
}

template <class Action>
void at_setting(const std::string& place, const Action& action) {
  try {
    action();
  } catch (const error& failure) {
    throw error{errc::bad_option,
                fmt::format("{}: {}", place, failure.reason()),
                {.doc_path = failure.details().doc_path}};
  }
}

[[noreturn]] void reject() {
  throw error{errc::unauthorized, "the token is not valid"};
}

}  // namespace

std::string digest(std::string_view text) {
  static EVP_MD* const sha256 = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  bytes32 sum{};
  if (EVP_Digest(text.data(), text.size(), sum.data(), nullptr, sha256, nullptr) != 1)
    throw error{errc::database, "OpenSSL cannot compute SHA-256"};
  return hex(sum);
}

keyring::keyring(const server_settings& settings, const store& db) : jwt_{settings.jwt} {
  const grant admin{.access = access_level::admin};
  if (const auto* token = std::getenv("MILLRACE_TOKEN"); token != nullptr && *token != 0)
    add(token, "MILLRACE_TOKEN", admin);
  for (const auto& [name, token] : settings.tokens) {
    const auto place = "server.tokens." + name;
    at_setting(place, [&, &granted = token] { require_fit(db, granted); });
    add(secret_in(token.env), place, token);
  }
  if (tokens_.empty() && !jwt_) add(made_token_.emplace(random_token()), "MILLRACE_TOKEN", admin);
  if (!jwt_) return;
  at_setting("server.jwt", [&] {
    verifier_.emplace(*jwt_, key_of(*jwt_));
    require_fit_with_claims(db, *jwt_);
  });
}

void keyring::add(std::string_view token, std::string name, const grant& granted) {
  auto sum = digest(token);
  if (const auto same = std::ranges::find(tokens_, sum, &entry::digest); same != tokens_.end()) {
    if (same->owner->is_admin() && granted.access == access_level::admin) return;
    throw error{errc::bad_option,
                fmt::format("{} and {} have the same secret", same->owner->id(), name)};
  }
  tokens_.push_back({std::move(sum), std::make_shared<const caller>(std::move(name), granted)});
}

std::shared_ptr<const caller> keyring::identify(std::string_view token) const {
  const auto sum = digest(token);
  const entry* match = nullptr;
  for (const auto& known : tokens_)
    if (CRYPTO_memcmp(known.digest.data(), sum.data(), sum.size()) == 0) match = &known;
  if (match != nullptr) return match->owner;
  if (!jwt_) reject();
  return end_user(token);
}

std::shared_ptr<const caller> keyring::end_user(std::string_view token) const {
  const auto verified = verifier_->verify(token);
  const auto& claims = verified.claims;

  // A user's identity is their subject together with every claim that the predicates use.
  const auto* subject = find_claim(claims, "sub");
  auto identity = subject != nullptr ? to_json(*subject) : std::string{token};
  auto granted = with_claims(*jwt_, [&](std::string_view path) {
    const auto* claim = find_claim(claims, path);
    if (claim == nullptr || claim->is_null() || claim->is_structured())
      throw error{errc::forbidden, "the token needs a string, number or boolean as its claim " +
                                       excerpt(json::value(path))};
    identity += ' ' + to_json(*claim);
    return *claim;
  });
  const auto user = std::make_shared<caller>("jwt " + digest(identity), std::move(granted), true);
  user->expires = verified.expires;
  return user;
}

}  // namespace millrace::server
