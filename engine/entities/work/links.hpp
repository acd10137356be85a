#pragma once

#include <map>

#include "engine/entities/load/plan.hpp"

namespace millrace::work {

/// The keys in a many-to-many member, by their sort keys.
using key_set = std::map<std::string, json::value>;

/// Throws JD2003 unless `member` lists keys, or documents with theirs.
key_set keys_in(const relation_model& relation, const json::value& member);

/// Those of `keys` that are not among `others`.
key_set without(const key_set& keys, const key_set& others);

/// Whether a filter or a window may have kept some rows out of the member that `include` gave.
bool is_partial(const load::level& include, const json::value& member);

/// What a unit of work has seen of one document's links through one relation.
class known_links {
public:
  /// The links that an edit is compared with.
  const key_set& keys() const { return keys_; }

  /// Whether the row has no other links.
  bool is_complete() const { return complete_; }

  /// Records a read, and returns whether another writer has changed the links since the last.
  bool read(key_set shown, bool partial);

  /// As `read`, for a read that does not become the base of later edits.
  bool compare_with(const key_set& shown, bool partial);

  /// Records that the unit has written these links.
  void save(key_set wanted) { keys_ = std::move(wanted); }

  /// Adds the links that the partial reads of `other` left out.
  void merge_unshown_from(const known_links& other);

  /// Whether `wanted` lacks a link that a partial read left out. The user may then never have seen
  /// it, so its absence need not mean a removal.
  bool is_ambiguous(const key_set& wanted) const { return !without(unshown_, wanted).empty(); }

  /// Whether the row's links are still as they were seen.
  bool agrees_with(const key_set& stored) const;

private:
  key_set keys_;
  key_set unshown_;  // The links that some copy lacks only because its read was partial.
  bool complete_ = false;
  bool had_partial_read_ = false;
};

}  // namespace millrace::work
