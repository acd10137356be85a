#pragma once

#include <map>
#include <memory>
#include <random>
#include <set>
#include <tuple>
#include <unordered_map>

#include "engine/model/model.hpp"
#include "engine/query/function_ref.hpp"

namespace millrace {

/// The values of one member, from `least` to `greatest`, both included, as `index_key` bytes.
struct key_range {
  member_path path;
  std::string least;
  std::string greatest;

  bool is_point() const { return least == greatest; }
};

/// Holds for a document that has a value in any one of the ranges.
using range_test = std::vector<key_range>;

/// Bytes that sort as the values do. Booleans count as 0 and 1, as they do in SQL.
std::string index_key(const json::value& value);

/// Finds the queries over one collection that a document may matter to, without visiting the rest.
class predicate_index {
public:
  using query_id = std::uint64_t;

  /// Every document that matters to the query passes all of `tests`. This indexes the query by the
  /// test that fewest other queries share, and returns that test, or null if there are none.
  /// `tests` must not move until `remove`.
  const range_test* add(query_id query, const std::vector<range_test>& tests);
  void remove(query_id query, const range_test* indexed_by);

  /// Visits the queries that the JSONB `image` may matter to, some perhaps more than once.
  void each_match(std::string_view image, query::function_ref<void(query_id)> visit);

private:
  // A treap ordered by each range's lower end. A node knows the highest upper end in its subtree.
  class interval_tree {
  public:
    void add(query_id query, const key_range& range);
    void remove(query_id query, const key_range& range);
    void stab(std::string_view key, query::function_ref<void(query_id)> visit) const {
      stab(root_.get(), key, visit);
    }
    std::size_t size() const { return size_; }

  private:
    struct node;
    using link = std::unique_ptr<node>;
    struct node {
      const key_range* range;
      query_id query;
      std::uint_fast32_t priority = 0;
      std::string_view highest;
      link left;
      link right;

      auto order() const { return std::tie(range->least, query, range->greatest); }
      void update_highest();
    };

    static link join(link low, link high);
    static std::pair<link, link> split(link tree, const node& at);
    static void erase(link& tree, const node& like);
    static void stab(const node* tree, std::string_view key,
                     query::function_ref<void(query_id)> visit);

    link root_;
    std::size_t size_ = 0;
    std::minstd_rand priorities_;
  };

  struct member_index {
    std::unordered_map<std::string, std::set<query_id>> points;
    interval_tree ranges;
  };

  std::size_t competing_queries(const range_test& test) const;

  std::map<member_path, member_index> members_;
  std::set<query_id> unindexed_;
};

}  // namespace millrace
