#include "engine/entities/load/plan.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "engine/json/number.hpp"
#include "engine/json/writer.hpp"
#include "engine/query/planner/predicates.hpp"
#include "engine/text.hpp"

namespace millrace::load {
namespace {

using names = std::vector<std::string>;

constexpr std::size_t default_depth = 3;
// These keep the statement within SQLite's limits.
constexpr std::size_t most_depth = 16;
constexpr std::size_t most_includes = 256;

// One object of the specification. A member that is null counts as left out.
class part {
public:
  part(const json::value& written, std::string at, const names& allowed)
      : written_{written.if_object()}, at_{std::move(at)} {
    if (written_ == nullptr) refuse("a load needs an object here, not " + excerpt(written), at_);
    for (const auto& member : *written_)
      if (std::ranges::count(allowed, std::string_view{member.key()}) == 0)
        refuse(fmt::format("{} has no meaning here; the choices are {}",
                           excerpt(json::value(member.key())), fmt::join(allowed, ", ")),
               place(member.key()));
  }

  const json::value* find(std::string_view name) const {
    const auto* member = written_->if_contains(name);
    return member != nullptr && !member->is_null() ? member : nullptr;
  }

  std::string place(std::string_view name) const { return child_pointer(at_, name); }

  std::optional<std::size_t> count(std::string_view name) const {
    const auto* given = find(name);
    if (given == nullptr) return std::nullopt;
    const auto whole = to_int64(*given);
    if (!whole || *whole < 0)
      refuse(fmt::format("\"{}\" must be a whole number from 0, not {}", name, excerpt(*given)),
             place(name));
    return static_cast<std::size_t>(*whole);
  }

  /// The place in the specification of what is at `in_query` in the level's query.
  std::string locate(std::string_view in_query) const {
    for (const auto& [clause, member] : {std::pair{"/$where", "where"}, {"/$orderby", "orderBy"}})
      if (const std::string_view start = clause; in_query.starts_with(start))
        return place(member).append(in_query.substr(start.size()));
    return at_;
  }

private:
  const json::object* written_;
  std::string at_;
};

names selected(const collection_model& entity, const json::value& given, const std::string& at) {
  names declared;
  for (const auto& property : entity.schema().at("properties").as_object())
    declared.emplace_back(property.key());
  if (!given.is_array()) refuse(R"("select" must list the members to keep)", at);
  names wanted;
  for (const auto& item : given.get_array()) {
    const auto name = item.is_string() ? std::string{item.get_string()} : "";
    if (!item.is_string() || std::ranges::count(declared, name) == 0)
      refuse(entity.find_relation(name) != nullptr
                 ? fmt::format(R"({} is a relation; name it under "include")", excerpt(item))
                 : fmt::format("{} has no member {}{}", entity.name, excerpt(item),
                               did_you_mean(name, declared)),
             fmt::format("{}/{}", at, wanted.size()));
    wanted.push_back(name);
  }
  return wanted;
}

const relation_model& relation_named(const collection_model& entity, std::string_view name,
                                     const std::string& at) {
  if (const auto* found = entity.find_relation(name)) return *found;
  names known;
  for (const auto& relation : entity.relations) known.push_back(relation.name);
  refuse(fmt::format("{} has no relation {}{}", entity.name, excerpt(json::value(name)),
                     did_you_mean(name, known)),
         at);
}

// A clause that named a relation would read it as absent, and silently match nothing.
void require_no_relation(const collection_model& entity, const json::value& clause,
                         const std::string& at) {
  const auto text = to_json(clause);
  for (const auto& relation : entity.relations)
    for (const char next : {'"', '.', '['})
      if (text.find("\"$it." + relation.name + next) != std::string::npos)
        refuse(fmt::format(R"("{}" is a relation; filter inside its include, or use a query)",
                           relation.name),
               at);
}

class plan_reader {
public:
  plan_reader(const table_set& tables, const planner::query_engine& queries,
              const std::optional<profile>& tighter)
      : tables_{tables}, queries_{queries}, tighter_{tighter} {}

  plan read(const document_table& entity, const json::value& written) && {
    static const names allowed{"where", "orderBy", "take",    "skip",
                               "after", "select",  "include", "maxDepth"};
    const part spec{written, "", allowed};
    max_depth_ = spec.count("maxDepth").value_or(default_depth);
    if (const auto* after = spec.find("after")) made_.after = *after;
    made_.root = read_level(entity, spec, 0);
    return std::move(made_);
  }

private:
  level read_level(const document_table& entity, const part& spec, std::size_t depth) {
    level read{.table = &entity,
               .rows = read_selection(entity, spec),
               .take = spec.count("take"),
               .skip = spec.count("skip").value_or(0)};
    if (const auto* select = spec.find("select"))
      read.select = selected(entity.model(), *select, spec.place("select"));
    const auto* includes = spec.find("include");
    if (includes == nullptr) return read;
    if (!includes->is_object())
      refuse(R"("include" must be an object such as {"posts": true})", spec.place("include"));
    for (const auto& [name, written] : includes->get_object()) {
      const auto at = child_pointer(spec.place("include"), name);
      const auto& relation = relation_named(entity.model(), name, at);
      if (written != false) read.includes.push_back(read_include(relation, written, at, depth + 1));
    }
    return read;
  }

  level read_include(const relation_model& relation, const json::value& written,
                     const std::string& at, std::size_t depth) {
    static const json::value everything = json::object{};
    static const names for_rows{"where", "orderBy", "take", "skip", "select", "include", "count"};
    static const names for_count{"where", "count"};
    if (depth > most_depth) refuse(fmt::format("includes nest at most {} deep", most_depth), at);
    if (depth > max_depth_)
      refuse(fmt::format(R"(includes nest deeper than {}; raise "maxDepth")", max_depth_), at);
    if (++includes_ > most_includes)
      refuse(fmt::format("a load can have at most {} includes", most_includes), at);
    const auto* count = resolve(written, pointer{"count"});
    if (count != nullptr && !count->is_bool())
      refuse(R"("count" must be true or false)", at + "/count");
    const bool counts = count != nullptr && count->get_bool();
    const part spec{written == true ? everything : written, at, counts ? for_count : for_rows};

    auto read = read_level(tables_.at(relation.target), spec, depth);
    read.relation = &relation;
    read.counts = counts;
    if (relation.kind == relation_kind::many_to_many)
      read.links = read_selection(tables_.at(relation.through), {everything, at, {}});
    return read;
  }

  // The clauses are compiled as a query, which applies the profiles.
  selection read_selection(const document_table& table, const part& spec) {
    json::object query{{"$for", json::object{{"it", "$." + table.name() + "[*]"}}}};
    if (const auto* where = spec.find("where")) query["$where"] = *where;
    if (const auto* order = spec.find("orderBy")) query["$orderby"] = *order;
    query["$return"] = "$it";
    for (const auto* clause : {"where", "orderBy"})
      if (const auto* written = spec.find(clause))
        require_no_relation(table.model(), *written, spec.place(clause));
    std::shared_ptr<const planner::checked_query> checked;
    try {
      checked = queries_.compile(query, "", tighter_);
    } catch (const error& failure) {
      auto details = failure.details();
      if (details.doc_path && failure.code() != errc::bad_option)
        details.doc_path = spec.locate(*details.doc_path);
      throw error{failure.code(), failure.reason(), std::move(details)};
    }
    made_.tables.insert(table.name());
    return select_rows(
        table.model(), queries_.table_of(table.name()), *checked,
        queries_.predicates(tighter_).conditions(table.name()),
        [&](const planner::evaluator_step& step) {
          refuse(fmt::format("{} cannot run inside the load's statement, because {}; use a query",
                             step.construct, step.reason),
                 spec.locate(step.doc_path));
        });
  }

  const table_set& tables_;
  const planner::query_engine& queries_;
  const std::optional<profile>& tighter_;
  plan made_;
  std::size_t max_depth_ = 0;
  std::size_t includes_ = 0;
};

}  // namespace

plan prepare(const document_table& entity, const json::value& spec, const table_set& tables,
             const planner::query_engine& queries, const std::optional<profile>& tighter) {
  return plan_reader{tables, queries, tighter}.read(entity, spec);
}

void refuse(std::string reason, std::string at) {
  throw error{errc::bad_load, std::move(reason), {.doc_path = std::move(at)}};
}

}  // namespace millrace::load
