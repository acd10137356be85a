#include "engine/query/planner/query_engine.hpp"

#include <boost/json/value_from.hpp>
#include <fmt/format.h>

#include "engine/json/writer.hpp"
#include "engine/query/planner/compile.hpp"
#include "engine/query/planner/plan_cache.hpp"
#include "engine/query/planner/predicates.hpp"

namespace millrace::planner {
namespace {

using names = std::vector<std::string>;

// The limits of both. Names and predicates are checked against each in turn.
profile tighter_of(profile a, const profile& b) {
  for (const auto limit : {&profile::sequence_items, &profile::result_items, &profile::steps,
                           &profile::depth, &profile::memory_bytes, &profile::max_rows})
    a.*limit = std::min(a.*limit, b.*limit);
  a.refuse_full_scan = a.refuse_full_scan || b.refuse_full_scan;
  return a;
}

bool lists(const profile& bounds, query::name_kind kind, const std::string& name) {
  if (kind == query::name_kind::collection) return lists_collection(bounds, name);
  const auto& listed = kind == query::name_kind::function ? bounds.functions : bounds.collations;
  return std::ranges::count(listed, name) > 0;
}

}  // namespace

bool lists_collection(const profile& bounds, std::string_view name) {
  return !bounds.collections || std::ranges::count(*bounds.collections, name) > 0;
}

void require_listed(const std::optional<profile>& bounds, std::string_view collection) {
  if (bounds && !lists_collection(*bounds, collection))
    query::refuse_unlisted(excerpt(json::value(collection)), "collections",
                           {.collection = std::string{collection}});
}

void refuse_rows(std::string_view what, std::size_t most, std::string collection) {
  throw error{errc::too_many_rows,
              fmt::format("{} more than the {} rows that the profile allows; filter by members, "
                          "aggregate, or take a window",
                          what, most),
              {.collection = std::move(collection)}};
}

std::string signature(const profile& p) {
  return to_json(json::array{p.sequence_items, p.result_items, p.steps, p.depth, p.memory_bytes,
                             p.max_rows, p.refuse_full_scan, json::value_from(p.externals),
                             json::value_from(p.functions), json::value_from(p.collations),
                             p.collections ? json::value_from(*p.collections) : json::value(),
                             json::object(p.predicates.begin(), p.predicates.end())});
}

std::string cache_key(const json::value& written, std::string_view collection,
                      const std::optional<profile>& tighter) {
  return fmt::format("{} {} {}", collection, tighter ? signature(*tighter) : "", to_json(written));
}

struct query_engine::state {
  const table_set& tables;
  table_map mapped;
  std::optional<profile> bounds;
  bool validated;
  predicate_set predicates;
  plan_cache<checked_query> compiled_queries;

  void add_predicates(predicate_set& to, const profile& from) const {
    for (const auto& name : from.collections.value_or(names{})) tables.at(name);
    to.add(from, tables, mapped, validated);
  }

  predicate_set predicates_with(const std::optional<profile>& tighter) const {
    auto all = predicates;
    if (tighter) add_predicates(all, *tighter);
    return all;
  }

  void require_visible(std::string_view name, const std::optional<profile>& tighter) const {
    const auto& model = tables.at(name).model();
    for (const auto* one : {&bounds, &tighter}) {
      if (!*one || !model.is_view() || (*one)->predicates.contains(model.name) ||
          std::ranges::count((*one)->collections.value_or(names{}), name) > 0)
        continue;
      predicate_set own;
      add_predicates(own, **one);
      own.require_unbound(name, *model.made_from);
    }
  }

  std::optional<profile> bounds_with(const std::optional<profile>& tighter) const {
    return bounds && tighter ? tighter_of(*bounds, *tighter) : bounds ? bounds : tighter;
  }

  compile_settings settings_for(const std::optional<profile>& tighter) const {
    compile_settings settings;
    if (const auto both = bounds_with(tighter))
      settings.limits = {both->sequence_items, both->result_items, both->steps, both->depth,
                         both->memory_bytes};
    settings.admits = [this, &tighter](query::name_kind kind, const std::string& name) {
      return (!bounds || lists(*bounds, kind, name)) && (!tighter || lists(*tighter, kind, name));
    };
    return settings;
  }

  void require_external(const std::string& name, const std::optional<profile>& tighter) const {
    for (const auto* one : {&bounds, &tighter})
      if (*one && std::ranges::count((*one)->externals, name) == 0)
        query::refuse_unlisted(excerpt(json::value(name)), "externals", {.doc_path = ""});
  }

  checked_query make(const json::value& written, std::string_view collection,
                     const std::optional<profile>& tighter) const {
    auto settings = settings_for(tighter);
    settings.collection = collection;
    for (const auto* one : {&bounds, &tighter})
      if (!collection.empty()) require_listed(*one, collection);
    auto compiled = planner::compile(written, tables, settings);
    if (!collection.empty() && !is_sql(written)) compiled.collections.emplace(collection);
    for (const auto& name : compiled.collections) require_visible(name, tighter);
    for (const auto& one : compiled.externals) require_external(one.name, tighter);
    return {std::move(compiled), bounds_with(tighter)};
  }
};

query_engine::query_engine(const table_set& tables, const std::optional<profile>& bounds,
                           bool validated)
    : state_{std::make_unique<state>(tables, map_tables(tables, validated), bounds, validated)} {
  if (bounds) state_->add_predicates(state_->predicates, *bounds);
}

query_engine::~query_engine() = default;

std::shared_ptr<const checked_query> query_engine::compile(
    const json::value& written, std::string_view collection,
    const std::optional<profile>& tighter) const {
  return state_->compiled_queries.find_or(cache_key(written, collection, tighter), [&] {
    return state_->make(written, collection, tighter);
  });
}

std::optional<std::chrono::milliseconds> query_engine::timeout(const query_options& options) const {
  auto least = options.timeout;
  for (const auto* one : {&std::as_const(state_->bounds), &options.profile})
    if (*one) least = std::min(least.value_or((*one)->timeout), (*one)->timeout);
  return least;
}

std::optional<std::size_t> query_engine::max_rows() const {
  return state_->bounds ? std::optional{state_->bounds->max_rows} : std::nullopt;
}

const predicate_set& query_engine::predicates() const {
  return state_->predicates;
}

predicate_set query_engine::predicates(const std::optional<profile>& tighter) const {
  return state_->predicates_with(tighter);
}

void query_engine::require_visible(std::string_view name,
                                   const std::optional<profile>& tighter) const {
  state_->require_visible(name, tighter);
}

std::optional<profile> query_engine::bounds_with(const std::optional<profile>& tighter) const {
  return state_->bounds_with(tighter);
}

compile_settings query_engine::settings_for(const std::optional<profile>& tighter) const {
  return state_->settings_for(tighter);
}

void query_engine::require_external(const std::string& name,
                                    const std::optional<profile>& tighter) const {
  state_->require_external(name, tighter);
}

const table& query_engine::table_of(std::string_view name) const {
  return *state_->mapped.find(name)->second;
}

}  // namespace millrace::planner
