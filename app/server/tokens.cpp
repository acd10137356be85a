#include "app/server/tokens.hpp"

#include <array>
#include <cstdlib>

#include <fmt/format.h>
#include <jwt.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/rand.h>

#include "config/files.hpp"
#include "engine/json/writer.hpp"

namespace millrace::server {
namespace {

using std::chrono::system_clock;
using claim_source = std::function<json::value(std::string_view path)>;

constexpr std::size_t least_secret_bytes = 32;
constexpr std::chrono::seconds clock_skew{30};

using bytes32 = std::array<unsigned char, 32>;

std::string hex(const bytes32& bytes) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string text;
  text.reserve(2 * bytes.size());
  for (const auto byte : bytes) text.append({digits[byte >> 4], digits[byte & 15]});
  return text;
}

std::string random_token() {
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
  // Anyone could sign with a public key, if that were taken for a shared secret.
  const bool is_pem = key.find("-----BEGIN") != std::string::npos;
  if (!settings.algorithm.starts_with("HS")) {
    if (key.find("PUBLIC KEY-----") == std::string::npos)
      throw error{errc::bad_option, settings.algorithm + " needs a public key in PEM form"};
  } else if (is_pem || key.size() < least_secret_bytes) {
    throw error{errc::bad_option, settings.algorithm +
                                      " needs a secret of at least 32 bytes; for a public key, set "
                                      "\"algorithm\" to RS256 or ES256"};
  }
  return key;
}

// Puts each claim where the predicate says "$auth.NAME", as a constant and never as code.
void fill_in(json::value& test, const claim_source& claim) {
  constexpr std::string_view prefix = "$auth.";
  if (auto* items = test.if_array()) {
    for (auto& item : *items) fill_in(item, claim);
  } else if (auto* members = test.if_object()) {
    for (auto& member : *members) fill_in(member.value(), claim);
  } else if (const auto* text = test.if_string(); text != nullptr && text->starts_with(prefix)) {
    test = claim(std::string_view{*text}.substr(prefix.size()));
    if (auto* constant = test.if_string(); constant != nullptr && constant->starts_with('$'))
      constant->insert(0, "$");
  }
}

grant filled_in(const grant& written, const claim_source& claim) {
  auto granted = written;
  for (auto& entry : granted.profile.predicates) fill_in(entry.second, claim);
  if (granted.write_predicates)
    for (auto& entry : *granted.write_predicates) fill_in(entry.second, claim);
  return granted;
}

// A name may itself hold dots, as a URL does.
const json::value* find_claim(const json::value& claims, std::string_view path) {
  const auto* members = claims.if_object();
  if (members == nullptr) return nullptr;
  if (const auto* whole = members->if_contains(path)) return whole;
  const auto dot = path.find('.');
  const auto* inner = dot == path.npos ? nullptr : members->if_contains(path.substr(0, dot));
  return inner == nullptr ? nullptr : find_claim(*inner, path.substr(dot + 1));
}

// Finds now what would otherwise fail on a caller's first request.
void require_fit(const store& db, const grant& granted, const std::string& place) {
  try {
    auto writes = granted.write_predicates.value_or(std::map<std::string, json::value>{});
    const caller bearer{place, granted};
    for (const auto& entry : writes) bearer.require_readable(db.collection(entry.first).name());
    std::erase_if(writes, [](const auto& entry) { return entry.second.is_bool(); });
    db.explain(1, {.profile = granted.profile});
    db.explain(1, {.profile = profile{.predicates = writes}});
  } catch (const error& failure) {
    throw error{errc::bad_option, fmt::format("{}: {}", place, failure.reason())};
  }
}

[[noreturn]] void reject(const std::string& why) {
  throw error{errc::unauthorized, why};
}

json::value verified_claims(const std::string& token, const std::string& key,
                            const std::string& algorithm) {
  jwt_t* decoded = nullptr;
  const auto status =
      jwt_decode(&decoded, token.c_str(), reinterpret_cast<const unsigned char*>(key.data()),
                 static_cast<int>(key.size()));
  const std::unique_ptr<jwt_t, decltype(&jwt_free)> owned{decoded, jwt_free};
  if (status != 0 || jwt_get_alg(decoded) != jwt_str_alg(algorithm.c_str()))
    reject("the token is not valid");
  const std::unique_ptr<char, void (*)(void*)> text{jwt_get_grants_json(decoded, nullptr),
                                                    std::free};
  return text ? parse_json(text.get()) : json::value{};
}

std::optional<system_clock::time_point> time_in(const json::value& claims, std::string_view name) {
  constexpr double latest = 8e9;  // Within the clock's range.
  const auto* seconds = find_claim(claims, name);
  if (seconds == nullptr || !seconds->is_number()) return std::nullopt;
  const std::chrono::duration<double> since{std::clamp(seconds->to_number<double>(), 0.0, latest)};
  return system_clock::time_point{duration_cast<system_clock::duration>(since)};
}

void require_claim(const json::value& claims, std::string_view name,
                   const std::optional<std::string>& wanted) {
  if (!wanted) return;
  const json::value expected(*wanted);
  const auto* found = find_claim(claims, name);
  const auto* several = found == nullptr ? nullptr : found->if_array();
  if (found == nullptr ||
      (several != nullptr ? std::ranges::count(*several, expected) == 0 : *found != expected))
    reject(fmt::format("the token's \"{}\" is not this server's", name));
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
    require_fit(db, token, place);
    add(secret_in(token.env), place, token);
  }
  if (tokens_.empty() && !jwt_) add(made_token_.emplace(random_token()), "MILLRACE_TOKEN", admin);
  if (!jwt_) return;
  jwt_key_ = key_of(*jwt_);
  require_fit(db, filled_in(*jwt_, [](auto) { return json::value("a claim"); }), "server.jwt");
}

void keyring::add(std::string_view token, std::string name, const grant& granted) {
  auto sum = digest(token);
  if (const auto twin = std::ranges::find(tokens_, sum, &entry::digest); twin != tokens_.end()) {
    if (twin->owner->is_admin() && granted.access == access_level::admin) return;
    throw error{errc::bad_option,
                fmt::format("{} and {} have the same secret", twin->owner->id(), name)};
  }
  tokens_.push_back({std::move(sum), std::make_shared<const caller>(std::move(name), granted)});
}

std::shared_ptr<const caller> keyring::identify(std::string_view token) const {
  const auto sum = digest(token);
  const entry* match = nullptr;
  for (const auto& known : tokens_)
    if (CRYPTO_memcmp(known.digest.data(), sum.data(), sum.size()) == 0) match = &known;
  if (match != nullptr) return match->owner;
  if (!jwt_) reject("the token is not valid");
  return end_user(std::string{token});
}

std::shared_ptr<const caller> keyring::end_user(const std::string& token) const {
  const auto claims = verified_claims(token, jwt_key_, jwt_->algorithm);
  const auto now = system_clock::now();
  const auto expires = time_in(claims, "exp");
  if (!expires) reject(R"(the token needs an "exp")");
  if (*expires <= now) reject("the token has expired");
  if (time_in(claims, "nbf") > now + clock_skew) reject("the token is not valid yet");
  require_claim(claims, "iss", jwt_->issuer);
  require_claim(claims, "aud", jwt_->audience);

  // Two users are the same only if all that their predicates see of them is.
  const auto* subject = find_claim(claims, "sub");
  auto identity = subject != nullptr ? to_json(*subject) : token;
  auto granted = filled_in(*jwt_, [&](std::string_view path) {
    const auto* claim = find_claim(claims, path);
    if (claim == nullptr || claim->is_null() || claim->is_structured())
      throw error{errc::forbidden, "the token needs a string, number or boolean as its claim " +
                                       excerpt(json::value(path))};
    identity += ' ' + to_json(*claim);
    return *claim;
  });
  const auto user = std::make_shared<caller>("jwt " + digest(identity), std::move(granted), true);
  user->expires = expires;
  return user;
}

}  // namespace millrace::server
