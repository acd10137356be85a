#pragma once

#include <memory>

#include "cdc/view/delta.hpp"
#include "cdc/view/plan.hpp"
#include "engine/query/frame.hpp"

// The stages of a view. Each takes tuples with a weight, +1 to add and -1 to retract, so an update
// is a retraction and an addition. A join is one more stage that takes tuples and passes them on.
namespace millrace {

/// Where a tuple came from. Its variables are set in the frame.
struct tuple_origin {
  const view_input& input;
  std::int64_t rowid;
  const json::value& key;
  std::int64_t ordinal = 0;  ///< Among the tuples of its document.
};

class weighted_operator {
public:
  virtual ~weighted_operator() = default;

  virtual void push(const tuple_origin& from, std::int64_t weight) = 0;

  /// Takes the place of a tuple that could not be worked out. It is retracted like one, so a view
  /// heals when the document is fixed.
  virtual void fail(const tuple_origin& from, std::int64_t weight, const error& failure) = 0;
};

/// The last stage, which groups or projects as the plan says, and gathers the effect in `delta`.
std::unique_ptr<weighted_operator> make_output(const view_plan& plan, query::frame& run,
                                               view_delta& delta);

/// The first stage: sends `next` the tuples of one stored document that pass the filter.
void push_document(tuple_origin from, std::string_view image, std::int64_t weight,
                   query::frame& run, weighted_operator& next);

}  // namespace millrace
