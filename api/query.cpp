// The public query calls, blocking and asynchronous.
#include <fmt/format.h>

#include "actors/store_parts.hpp"
#include "engine/query/planner/compile.hpp"
#include "engine/query/select/select_engine.hpp"
#include "millrace/store.hpp"

namespace millrace {
namespace {

// One call. Its timeout counts from when this is made.
class query_call {
public:
  query_call(store_parts& store, std::string_view collection)
      : views_{store.views},
        reads_{store.reads},
        pool_{store.queries},
        host_{*store.host},
        collection_{collection} {}

  cursor run(const json::value& query, const query_options& options) const {
    return perform(&document::prepared_document::run, &relational::select_engine::query, query,
                   options, false);
  }

  json::object explain(const json::value& query, const query_options& options) const {
    if (options.analyze && !planner::is_sql(query))
      throw error{errc::bad_operation,
                  "only a SELECT can be analyzed; explain a query document without it"};
    return perform(&document::prepared_document::explain, &relational::select_engine::explain,
                   query, options, options.analyze);
  }

  future<cursor> start(json::value query, query_options options) const {
    return pool_.run([*this, query = std::move(query), options = std::move(options)] {
      return run(query, options);
    });
  }

private:
  template <class OnDocument, class OnSelect>
  auto perform(OnDocument on_document, OnSelect on_select, const json::value& query,
               const query_options& options, bool is_measured) const
      -> std::invoke_result_t<OnDocument, const document::prepared_document&, sqlite::connection&,
                              const query_options&, relational::run_services> {
    return views_.with_catalog([&](const pinned_catalog& catalog) {
      const auto timeout = catalog->queries.timeout(options);
      const auto interrupt = [&] { check(timeout, options.cancel); };
      auto taken = services({.interrupt = std::cref(interrupt)}, is_measured);
      if (timeout) taken.context.time_left = [&] { return *timeout - elapsed(); };
      const auto read = [&](const std::set<std::string>& names, bool under_profile,
                            const auto& action) {
        return views_.read_from(*catalog, names, under_profile, [&](sqlite::connection& db) {
          interrupt();
          reads_.require_unmigrated(db);
          return action(db);
        });
      };
      if (planner::is_sql(query)) {
        const auto select = catalog->sql->prepare(query.get_string(), options.profile);
        return read(select->collections, select->bounds.has_value(), [&](sqlite::connection& db) {
          return std::invoke(on_select, *catalog->sql, *select, db, options, taken);
        });
      }
      const auto tree = catalog->sql->prepare_tree(query, collection_, options.profile);
      return read(tree->compiled().collections, tree->bounds.has_value(),
                  [&](sqlite::connection& db) {
                    return std::invoke(on_document, *tree, db, options, taken);
                  });
    });
  }

  relational::run_services services(relational::run_context context, bool is_measured) const {
    context.now = relational::value::instant(host_.now());
    relational::run_services made{
        .context = std::move(context), .cache = &pool_.columns(), .cores = host_.cores()};
    made.in_parallel = [this](std::size_t parts, auto work) { pool_.in_parallel(parts, work); };
    if (is_measured) made.stopwatch = [this] { return host_.steady_now() - start_; };
    return made;
  }

  std::chrono::milliseconds elapsed() const {
    return duration_cast<std::chrono::milliseconds>(host_.steady_now() - start_);
  }

  void check(std::optional<std::chrono::milliseconds> timeout, const std::stop_token& token) const {
    if (token.stop_requested()) throw error{errc::cancelled, "the query was cancelled"};
    if (timeout && elapsed() >= *timeout)
      throw error{errc::timeout,
                  fmt::format("the query ran past its {} ms; narrow it, add an index, or allow it "
                              "more time",
                              timeout->count())};
  }

  view_set& views_;
  const store_reader& reads_;
  query_pool& pool_;
  actor_host& host_;
  std::string collection_;
  steady_time start_ = host_.steady_now();
};

}  // namespace

cursor store::query(const json::value& query, const query_options& options) const {
  const auto call = parts_->calls.enter();
  return query_call{*parts_, ""}.run(query, options);
}

future<cursor> store::query_async(json::value query, query_options options) const {
  return query_call{*parts_, ""}.start(std::move(query), std::move(options));
}

json::object store::explain(const json::value& query, const query_options& options) const {
  const auto call = parts_->calls.enter();
  return query_call{*parts_, ""}.explain(query, options);
}

cursor collection::query(const json::value& query, const query_options& options) const {
  const auto call = parts_->calls.enter();
  return query_call{*parts_, name()}.run(query, options);
}

json::object collection::explain(const json::value& query, const query_options& options) const {
  const auto call = parts_->calls.enter();
  return query_call{*parts_, name()}.explain(query, options);
}

future<cursor> async_collection::query(json::value query, query_options options) const {
  return query_call{*parts_, table_->name()}.start(std::move(query), std::move(options));
}

}  // namespace millrace
