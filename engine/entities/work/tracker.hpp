#pragma once

#include <map>
#include <unordered_map>

#include "engine/entities/work/record.hpp"

namespace millrace::work {

/// The rows of one unit of work, by key. `add`, `put`, `remove`, `discard` and `size` are
/// `unit_of_work`'s calls of the same names.
class tracker {
public:
  /// Takes a load's rows, and tracks them and all that they include.
  std::vector<frozen> track(const load::level& planned, json::array rows, const read_point& at);

  /// Records that a read of this key found nothing.
  void miss(const document_table& table, const json::value& key);

  frozen add(const document_table& table, json::value document);
  void put(const document_table& table, json::value document);
  void remove(const document_table& table, const json::value& key);
  void discard(const document_table& table, const json::value& key);
  std::size_t size() const;

  /// The records that have a change pending, in the order in which those were scheduled.
  std::vector<record*> dirty();

  /// Records that the change to `saved` has been written. `document` is null for a removal.
  void settle(record& saved, frozen document, const read_point& at);

  /// Takes back the latest save, and the changes scheduled since. `saved` is a copy of what was
  /// dirty before it, and `allocated` the keys that it reported.
  void undo(std::vector<record> saved, const json::array& allocated);

private:
  using record_map = std::unordered_map<std::string, record>;

  record* find(const document_table& table, const json::value& key);
  record& find_or_make(const document_table& table, const json::value& key);
  bool refresh(const load::level& planned, const std::vector<frozen>& documents,
               const read_point& at, read_number number);
  static std::string identity_of(const record& tracked);

  std::map<const document_table*, record_map> records_;
  provenance reads_;
  std::uint64_t last_sequence_ = 0;
};

}  // namespace millrace::work
