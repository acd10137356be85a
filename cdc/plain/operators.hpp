#pragma once

#include <memory>

#include "cdc/plain/delta.hpp"
#include "cdc/plain/plan.hpp"
#include "engine/query/frame.hpp"
#include "engine/storage/sqlite/statement.hpp"

// The stages of a view. Each takes tuples with a weight, +1 to add and -1 to retract, so an update
// is a retraction and an addition. A tuple's variables are set in the frame that the stages share.
namespace millrace {

/// What one level of the query's loops adds to a tuple.
struct tuple_part {
  std::optional<std::size_t> input;  ///< Absent for an unnested item, or a left join's lack of one.
  std::int64_t rowid = 0;
  std::size_t ordinal = 0;  ///< Among those that the same document gives.
  json::value key;
};

/// Where a tuple came from, outermost loop first.
using tuple_origin = std::vector<tuple_part>;

/// Bytes that tell tuples apart, and order them as nested loops meet them.
void append_identity(std::string& out, const tuple_origin& from);

/// The weight of a tuple that has expired and stays counted. It can never be retracted now, so a
/// stage drops the state that only a retraction needs. It drops the tuple's failure too, which
/// nobody can correct.
inline constexpr std::int64_t kept_weight = 0;

class weighted_operator {
public:
  virtual ~weighted_operator() = default;

  /// A stage may add to `from` while it works, and leaves it as it was.
  virtual void push(tuple_origin& from, std::int64_t weight) = 0;

  /// Takes the place of a tuple that could not be worked out. It is retracted like one, so a view
  /// heals when the document is fixed.
  virtual void fail(const tuple_origin& from, std::int64_t weight, const error& failure) = 0;

  /// Runs `evaluate`, and passes what the query throws to `fail`. Returns whether all went well.
  template <class Evaluate>
  bool attempt(const tuple_origin& from, std::int64_t weight, const Evaluate& evaluate) {
    try {
      evaluate();
      return true;
    } catch (const sqlite::failure&) {
      throw;
    } catch (const error& failure) {
      fail(from, weight, failure);
      return false;
    }
  }
};

/// The last stage, which groups or projects as the plan says, and gathers the effect in `delta`.
std::unique_ptr<weighted_operator> make_output(const view_plan& plan, query::frame& run,
                                               view_delta& delta);

}  // namespace millrace
