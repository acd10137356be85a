#pragma once

#include <functional>

#include "config/server.hpp"

// How a JWT's claims get into predicates, which name them as "$auth.NAME".
namespace millrace::server {

/// The claim at a path, or null. A dot reaches into an object, or is part of a name.
const json::value* find_claim(const json::object& claims, std::string_view path);

using claim_source = std::function<json::value(std::string_view path)>;

/// The grant with each claim filled in, as a constant and never as code. Throws MR0001 if a
/// `$concat` has no separator where a claim ends, and MR2017 for a claim that contains its
/// separator.
grant with_claims(const grant& written, const claim_source& claim);

}  // namespace millrace::server
