// Verifies signatures with OpenSSL. Debian's libjwt would not do: it refuses any "typ" but "JWT",
// and ignores "crit".
#include "app/server/jwt.hpp"

#include <algorithm>
#include <array>

#include <fmt/format.h>
#include <openssl/crypto.h>
#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/pem.h>
#include <openssl/x509.h>

#include "engine/on_exit.hpp"
#include "engine/text.hpp"
#include "millrace/error.hpp"

namespace millrace::server {
namespace {

using std::chrono::system_clock;

constexpr std::size_t least_secret_bytes = 32;
constexpr int least_rsa_bits = 2048;
constexpr std::chrono::seconds clock_skew{30};

template <class T>
using owned = std::unique_ptr<T, void (*)(T*)>;

const unsigned char* bytes_of(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

[[noreturn]] void reject(const std::string& why = "the token is not valid") {
  throw error{errc::unauthorized, why};
}

std::optional<std::string> from_base64url(std::string_view text) {
  constexpr std::string_view digits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
  std::string bytes;
  unsigned held = 0;
  int bits = 0;
  for (const char c : text) {
    const auto digit = digits.find(c);
    if (digit == digits.npos) return std::nullopt;
    held = held << 6 | static_cast<unsigned>(digit);
    bits += 6;
    if (bits < 8) continue;
    bits -= 8;
    bytes += static_cast<char>(held >> bits);
  }
  // Spare bits must be zero, or one signed token could be spelt as several.
  if (bits == 6 || (held & ((1U << bits) - 1)) != 0) return std::nullopt;
  return bytes;
}

// In either alphabet, with any padding and line breaks.
std::optional<std::string> from_base64(std::string text) {
  std::erase_if(
      text, [](char c) { return std::string_view{"= \t\r\n"}.find(c) != std::string_view::npos; });
  std::ranges::replace(text, '+', '-');
  std::ranges::replace(text, '/', '_');
  return from_base64url(text);
}

// As PEM, a JWK, an OpenSSH line, or the DER of a key or a certificate.
bool is_public_key(std::string key) {
  if (key.find("-----BEGIN") != key.npos || key.find(R"("kty")") != key.npos) return true;
  for (const auto* start : {"ssh-rsa ", "ssh-ed25519 ", "ecdsa-sha2-"})
    if (key.starts_with(start)) return true;
  const on_exit forget_errors{ERR_clear_error};
  key += "\n\n";  // The last bytes of DER may have been trimmed as a line's end.
  const auto size = static_cast<long>(key.size());
  std::array<const unsigned char*, 3> from{};  // Each reader moves its own.
  from.fill(bytes_of(key));
  return owned<X509_PUBKEY>{d2i_X509_PUBKEY(nullptr, &from.at(0), size), X509_PUBKEY_free} ||
         owned<X509>{d2i_X509(nullptr, &from.at(1), size), X509_free} ||
         owned<EVP_PKEY>{d2i_PublicKey(EVP_PKEY_RSA, nullptr, &from.at(2), size), EVP_PKEY_free};
}

// Anyone could sign with a public key, if that were taken for a shared secret.
void require_secret(const std::string& key, const std::string& algorithm) {
  if (is_public_key(key) || is_public_key(from_base64(key).value_or("")) ||
      key.size() < least_secret_bytes)
    throw error{errc::bad_option,
                algorithm +
                    " needs a secret of at least 32 bytes that is not a public key; give a public "
                    "key in PEM form, and set \"algorithm\" to RS256 or ES256"};
}

// RFC 7518, 3.3 and 3.4.
std::shared_ptr<EVP_PKEY> public_key_in(const std::string& pem, const std::string& algorithm) {
  if (pem.find("-----BEGIN") != pem.rfind("-----BEGIN"))
    throw error{errc::bad_option,
                algorithm + " takes one public key, and this has several PEM blocks; keep one"};
  const owned<BIO> text{BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free_all};
  const bool is_public = pem.find("PUBLIC KEY-----") != pem.npos;
  std::shared_ptr<EVP_PKEY> key{
      is_public ? PEM_read_bio_PUBKEY(text.get(), nullptr, nullptr, nullptr) : nullptr,
      EVP_PKEY_free};
  if (!key) throw error{errc::bad_option, algorithm + " needs a public key in PEM form"};

  const auto refuse = [&](std::string_view wanted) {
    throw error{errc::bad_option,
                fmt::format(R"({} needs {}, and this is a {}-bit {} key; change the key or )"
                            R"("algorithm")",
                            algorithm, wanted, EVP_PKEY_get_bits(key.get()),
                            EVP_PKEY_get0_type_name(key.get()))};
  };
  if (algorithm.starts_with("RS")) {
    if (EVP_PKEY_is_a(key.get(), "RSA") != 1 || EVP_PKEY_get_bits(key.get()) < least_rsa_bits)
      refuse("an RSA key of at least 2048 bits");
    return key;
  }
  const auto curve = "P-" + (algorithm == "ES512" ? "521" : algorithm.substr(2));
  std::array<char, 64> group{};
  EVP_PKEY_get_group_name(key.get(), group.data(), group.size(), nullptr);
  if (OBJ_sn2nid(group.data()) != EC_curve_nist2nid(curve.c_str()))
    refuse("an EC key on the curve " + curve);
  return key;
}

std::string decode_base64url(std::string_view text) {
  auto bytes = from_base64url(text);
  if (!bytes) reject();
  return *std::move(bytes);
}

json::object object_in(std::string_view part) {
  try {
    if (auto decoded = parse_json(decode_base64url(part)); decoded.is_object())
      return std::move(decoded.get_object());
  } catch (const error&) {
    reject();
  }
  reject();
}

// A token has the two halves side by side, and OpenSSL wants them in DER.
std::string ecdsa_as_der(std::string_view signature, const EVP_PKEY* key) {
  const int half = (EVP_PKEY_get_bits(key) + 7) / 8;
  if (std::cmp_not_equal(signature.size(), 2 * half)) reject();
  const owned<ECDSA_SIG> pair{ECDSA_SIG_new(), ECDSA_SIG_free};
  if (!pair || ECDSA_SIG_set0(pair.get(), BN_bin2bn(bytes_of(signature), half, nullptr),
                              BN_bin2bn(bytes_of(signature) + half, half, nullptr)) != 1)
    throw std::bad_alloc{};
  std::string der(static_cast<std::size_t>(i2d_ECDSA_SIG(pair.get(), nullptr)), '\0');
  auto* end = reinterpret_cast<unsigned char*>(der.data());
  i2d_ECDSA_SIG(pair.get(), &end);
  return der;
}

// Another type, such as a logout token's, marks one that grants nothing (RFC 8725, 3.11).
void require_access_token(const json::object& header) {
  if (header.contains("crit")) reject(R"(the token's "crit" names an extension that is not known)");
  const auto* written = header.if_contains("typ");
  if (written == nullptr) return;
  auto type = written->is_string() ? ascii_lower(written->get_string()) : "";
  if (constexpr std::string_view prefix = "application/"; type.starts_with(prefix))
    type.erase(0, prefix.size());
  if (type != "jwt" && type != "at+jwt") reject(R"(the token's "typ" must be JWT or at+jwt)");
}

std::optional<system_clock::time_point> time_in(const json::object& claims, std::string_view name) {
  constexpr double latest = 8e9;  // Within the clock's range.
  const auto* seconds = claims.if_contains(name);
  if (seconds == nullptr) return std::nullopt;
  if (!seconds->is_number()) reject(fmt::format(R"(the token's "{}" must be a number)", name));
  const std::chrono::duration<double> since{std::clamp(seconds->to_number<double>(), 0.0, latest)};
  return system_clock::time_point{duration_cast<system_clock::duration>(since)};
}

void require_claim(const json::object& claims, std::string_view name, const std::string& wanted) {
  const json::value expected(wanted);
  const auto* found = claims.if_contains(name);
  const auto* several = found == nullptr ? nullptr : found->if_array();
  if (found == nullptr ||
      (several != nullptr ? std::ranges::count(*several, expected) == 0 : *found != expected))
    reject(fmt::format("the token's \"{}\" is not this server's", name));
}

}  // namespace

jwt_verifier::jwt_verifier(const jwt_settings& settings, std::string key)
    : algorithm_{settings.algorithm}, issuer_{settings.issuer}, audience_{settings.audience} {
  if (algorithm_.starts_with("HS")) {
    require_secret(key, algorithm_);
    secret_ = std::move(key);
  } else {
    public_key_ = public_key_in(key, algorithm_);
  }
}

bool jwt_verifier::has_signed(std::string_view text, const std::string& signature) const {
  const on_exit forget_errors{ERR_clear_error};
  const auto* hash = EVP_get_digestbyname(("SHA" + algorithm_.substr(2)).c_str());
  if (!public_key_) {
    std::array<unsigned char, EVP_MAX_MD_SIZE> expected{};
    unsigned size = 0;
    return HMAC(hash, secret_.data(), static_cast<int>(secret_.size()), bytes_of(text), text.size(),
                expected.data(), &size) != nullptr &&
           signature.size() == size && CRYPTO_memcmp(expected.data(), signature.data(), size) == 0;
  }
  const auto given =
      algorithm_.starts_with("ES") ? ecdsa_as_der(signature, public_key_.get()) : signature;
  const owned<EVP_MD_CTX> context{EVP_MD_CTX_new(), EVP_MD_CTX_free};
  return context &&
         EVP_DigestVerifyInit(context.get(), nullptr, hash, nullptr, public_key_.get()) == 1 &&
         EVP_DigestVerify(context.get(), bytes_of(given), given.size(), bytes_of(text),
                          text.size()) == 1;
}

// RFC 7519, 4.1.3: a token that names its audience is for nobody else.
void jwt_verifier::require_audience(const json::object& claims) const {
  if (audience_)
    require_claim(claims, "aud", *audience_);
  else if (claims.contains("aud"))
    reject(R"(the token has an "aud"; to accept it, set server.jwt.audience to that name)");
}

verified_jwt jwt_verifier::verify(std::string_view token) const {
  if (std::ranges::count(token, '.') != 2) reject();
  const auto first = token.find('.');
  const auto last = token.rfind('.');
  if (!has_signed(token.substr(0, last), decode_base64url(token.substr(last + 1)))) reject();
  const auto header = object_in(token.substr(0, first));
  const auto* algorithm = header.if_contains("alg");
  if (algorithm == nullptr || *algorithm != json::value(algorithm_)) reject();
  require_access_token(header);

  verified_jwt verified;
  verified.claims = object_in(token.substr(first + 1, last - first - 1));
  const auto& claims = verified.claims;
  const auto now = system_clock::now();
  const auto expires = time_in(claims, "exp");
  if (!expires) reject(R"(the token needs an "exp")");
  if (*expires <= now) reject("the token has expired");
  if (time_in(claims, "nbf") > now + clock_skew) reject("the token is not valid yet");
  if (issuer_) require_claim(claims, "iss", *issuer_);
  require_audience(claims);
  verified.expires = *expires;
  return verified;
}

}  // namespace millrace::server
