#pragma once

#include <memory>

#include "engine/documents/table_set.hpp"
#include "engine/query/program.hpp"
#include "millrace/query.hpp"

namespace millrace::planner {

struct compile_settings;
class predicate_set;
class table;

bool lists_collection(const profile& bounds, std::string_view name);

/// Throws JD0011 unless there is no profile, or it lists the collection.
void require_listed(const std::optional<profile>& bounds, std::string_view collection);

/// Throws JD2007. `what` is a subject and its verb, such as "the result has".
[[noreturn]] void refuse_rows(std::string_view what, std::size_t most, std::string collection = "");

/// All of a profile that a plan depends on.
std::string signature(const profile& p);

/// Equal for queries that compile alike.
std::string cache_key(const json::value& written, std::string_view collection,
                      const std::optional<profile>& tighter);

/// A query's tree, which the profiles allow.
struct checked_query {
  query::program program;
  std::optional<profile> bounds;  ///< The tighter of the store's and the call's.
};

/// What a store's queries may read, and how its tables are stored. Any thread may use it.
class query_engine {
public:
  /// `validated` says whether writes are checked against the schemas.
  /// Throws MR0001 or JD2004 for a profile that does not fit the tables.
  query_engine(const table_set& tables, const std::optional<profile>& bounds, bool validated);
  ~query_engine();

  /// Compiles `written`, in which `$` is `collection`, or the whole store if that is empty.
  /// Throws the query's compile errors, and JD0011.
  std::shared_ptr<const checked_query> compile(const json::value& written,
                                               std::string_view collection,
                                               const std::optional<profile>& tighter) const;

  /// The least of the call's timeout and the profiles'.
  std::optional<std::chrono::milliseconds> timeout(const query_options& options) const;

  /// The bound of the store's own profile, if it has one.
  std::optional<std::size_t> max_rows() const;

  /// The mandatory predicates of the store's own profile.
  const predicate_set& predicates() const;
  /// Those together with the call's.
  predicate_set predicates(const std::optional<profile>& tighter) const;

  /// Throws JD0011 for a view that is made from rows which a profile hides, unless that profile
  /// lists the view among its collections or has a predicate for it.
  void require_visible(std::string_view name, const std::optional<profile>& tighter) const;

  /// Throws JD0011 for a parameter that a profile does not list.
  void require_external(const std::string& name, const std::optional<profile>& tighter) const;

  /// The limits of the store's profile and the call's together.
  std::optional<profile> bounds_with(const std::optional<profile>& tighter) const;

  /// What the profiles let a query use. The result must not outlive `tighter`.
  compile_settings settings_for(const std::optional<profile>& tighter) const;

  const table& table_of(std::string_view name) const;

private:
  struct state;
  std::unique_ptr<state> state_;
};

}  // namespace millrace::planner
