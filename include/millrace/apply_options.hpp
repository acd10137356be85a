#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "millrace/query.hpp"

namespace millrace {

/// Makes a transaction safe to send again. The key commits together with the writes, and until it
/// expires a repeat gets the first receipt and writes nothing. A refused transaction leaves no key.
struct idempotency {
  std::string key;
  /// Stands for the request. The key with another fingerprint is MR2003.
  std::string fingerprint;
  std::chrono::milliseconds keep = std::chrono::hours{24};
};

/// For a transaction that is run on someone else's behalf.
struct apply_options {
  /// Its `collections` and `predicates` bind the writes, on top of the store's own. A write cannot
  /// add a reference or a link to a document that they hide (JD0011).
  std::optional<millrace::profile> profile;
  /// Further tests that a document must pass, both before and after it is written (JD0011).
  std::map<std::string, json::value> write_predicates;

  /// Sees what is stored under each write's key, just before the write, and may throw to refuse
  /// the transaction. It runs under the write lock, so it must be quick and leave the store alone.
  std::function<void(const std::optional<json::value>& stored)> precondition;

  std::optional<idempotency> once;

  /// Makes each document's result `{"key", "existed", "document"}`, with the document as stored.
  /// A removal has no document.
  bool detailed = false;
};

}  // namespace millrace
