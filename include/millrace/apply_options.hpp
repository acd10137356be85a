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
/// In a repeat's results a document is null if it has been removed, or has changed and was past
/// the 1 KiB that a receipt keeps. A caller whose receipts fill 1 GiB gets MR2018 for a new key.
struct idempotency {
  std::string key;
  /// Stands for the request. The key with another fingerprint is MR2003.
  std::string fingerprint;
  std::chrono::milliseconds keep = std::chrono::hours{24};
};

/// What one transaction may cost the other writers. Past either bound it is refused with MR2002.
struct transaction_limits {
  /// Of work under the write lock. It is checked between operations, between the steps of a long
  /// patch, and during a cascade.
  std::chrono::milliseconds time{50};
  /// Of the documents that it touches, each counted before and after every operation on it.
  std::size_t bytes = std::size_t{8} << 20;
};

/// For a transaction that is run on someone else's behalf.
struct apply_options {
  /// Its `collections` and `predicates` bind the writes, on top of the store's own. A write cannot
  /// add a reference or a link to a document that they hide (JD0011).
  std::optional<millrace::profile> profile;
  /// Further tests that a document must pass, both before and after it is written (JD0011).
  /// `false` closes a table to writes and links.
  std::map<std::string, json::value> write_predicates;

  /// Sees what is stored under each write's key, just before the write, and may throw to refuse
  /// the transaction. It runs under the write lock, so it must be quick and leave the store alone.
  std::function<void(const std::optional<json::value>& stored)> precondition;

  std::optional<idempotency> once;

  /// Makes each document's result `{"key", "existed", "document"}`, with the document as stored.
  /// A removal has no document.
  bool detailed = false;

  /// They apply if there is a profile or a write predicate.
  transaction_limits limits;

  /// Whose transaction it is. Named callers take turns at the write lock, so a transaction keeps
  /// its order only among its own caller's. Each caller has its own room for idempotency keys.
  std::string caller;
};

}  // namespace millrace
