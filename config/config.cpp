#include "config/config.hpp"

#include <array>
#include <limits>
#include <set>

#include <fmt/format.h>

#include "config/files.hpp"
#include "config/node.hpp"
#include "millrace/query_syntax.hpp"

namespace millrace {
namespace {

namespace fs = std::filesystem;
using std::chrono::milliseconds;

// SQLite takes a timeout as an int.
constexpr milliseconds longest_wait{std::numeric_limits<int>::max()};

milliseconds duration(const config_node& node, milliseconds most = longest_wait) {
  return milliseconds{node.whole_number(most.count())};
}

std::vector<std::string> command_words(const config_node& node) {
  constexpr std::string_view expected = R"(a program and its arguments, such as ["./run.sh"])";
  std::vector<std::string> words;
  for (const auto& word : node.items(expected))
    words.push_back(!words.empty() && word.value() == "" ? "" : word.text("a string"));
  if (words.empty()) node.refuse(expected);
  return words;
}

template <class Value>
Value one_of(const config_node& node, std::optional<Value> (*named)(std::string_view),
             std::string_view expected) {
  const auto value = named(node.text(expected));
  if (!value) node.refuse(expected);
  return *value;
}

void read_model(config& to, const config_node& node) {
  if (node.value().is_object())
    to.model = node.value();
  else
    to.model_file = to.file.parent_path() / node.text("a path, or the model itself");
}

void read_database(config& to, const config_node& node) {
  const fs::path path = node.text("a path");
  to.store.path = path == ":memory:" ? path : to.file.parent_path() / path;
}

void read_durability(config& to, const config_node& node) {
  to.store.durability =
      node.word({"full", "normal"}) == "full" ? durability::full : durability::normal;
}

void read_capture(config& to, const config_node& node) {
  if (node.value().is_bool()) {
    to.store.capture = node.value().get_bool();
    return;
  }
  to.store.capture = node.texts("true, false or a list of collection names", "a collection's name");
}

constexpr auto view_members = std::to_array<config_member<view_definition>>({
    {"query", [](auto& to, auto& node) { to.query = node.value(); }},
    {"sql",
     [](auto& to, auto& node) {
       if (!is_sql_statement(node.text("a SELECT"))) node.refuse("a SELECT");
       to.query = node.value();
     }},
    {"throttleMs", [](auto& to, auto& node) { to.throttle = duration(node); }},
    {"onError",
     [](auto& to, auto& node) {
       to.on_error = node.word({"fail", "skip"}) == "skip" ? on_error::skip : on_error::fail;
     }},
    {"onExpiry",
     [](auto& to, auto& node) {
       to.on_expiry =
           node.word({"keep", "retract"}) == "keep" ? on_expiry::keep : on_expiry::retract;
     }},
    {"indexes",
     [](auto& to, auto& node) {
       for (const auto& index : node.items("a list of indexes"))
         to.indexes.push_back(index.value());
     }},
    {"mode",
     [](auto& to, auto& node) {
       to.incremental = node.word({"auto", "incremental"}) == "incremental";
     }},
});

void read_views(config& to, const config_node& node) {
  for (const auto& view : node.members()) {
    view.read(view_members, to.store.views[view.name()]);
    if (view.value().as_object().contains("query") == view.value().as_object().contains("sql"))
      view.refuse(R"(an object with either "sql" or "query")");
  }
}

constexpr auto retry_members = std::to_array<config_member<retry_backoff>>({
    {"baseMs", [](auto& to, auto& node) { to.base = duration(node); }},
    {"capMs", [](auto& to, auto& node) { to.cap = duration(node); }},
});

struct consumer_entry : consumer_definition, command_consumer {};

void read_max_retries(consumer_entry& to, const config_node& node) {
  to.max_retries.reset();
  if (!node.value().is_null()) to.max_retries = node.whole_number();
}

void read_start(consumer_entry& to, const config_node& node) {
  to.start = one_of(node, starting_position_named, R"("TRIM_HORIZON", "LATEST" or "SNAPSHOT")");
}

void read_format(consumer_entry& to, const config_node& node) {
  to.format = one_of(node, event_format_named, R"("millrace" or "dynamodb")");
}

void read_timeout(consumer_entry& to, const config_node& node) {
  to.command.timeout = duration(node);
  if (to.command.timeout == milliseconds{0}) node.refuse("at least 1");
}

constexpr auto consumer_members = std::to_array<config_member<consumer_entry>>({
    {"from", [](auto& to, auto& node) { to.from = node.names(); }},
    {"events", [](auto& to, auto& node) { to.events = node.names(); }},
    {"where", [](auto& to, auto& node) { to.where = node.value(); }},
    {"command", [](auto& to, auto& node) { to.command.arguments = command_words(node); }},
    {"format", read_format},
    {"timeoutMs", read_timeout},
    {"startingPosition", read_start},
    {"shardCount", [](auto& to, auto& node) { to.shard_count = node.whole_number(); }},
    {"batchSize", [](auto& to, auto& node) { to.batch_size = node.whole_number(); }},
    {"maxRetries", read_max_retries},
    {"backoff", [](auto& to, auto& node) { node.read(retry_members, to.backoff); }},
    {"leaseMs", [](auto& to, auto& node) { to.lease = duration(node); }},
    {"maxLagBytes", [](auto& to, auto& node) { to.max_lag_bytes = node.whole_number(); }},
});

void read_consumers(config& to, const config_node& node) {
  for (const auto& consumer : node.members()) {
    consumer_entry entry;
    consumer.read(consumer_members, entry);
    entry.command.folder = to.file.parent_path();
    to.store.consumers[consumer.name()] = static_cast<consumer_definition&>(entry);
    if (!entry.command.arguments.empty())
      to.consumers[consumer.name()] = static_cast<command_consumer&>(entry);
  }
}

constexpr auto job_backoff_members = std::to_array<config_member<job_backoff>>({
    {"baseMs", [](auto& to, auto& node) { to.base = duration(node, longest_span); }},
    {"capMs", [](auto& to, auto& node) { to.cap = duration(node, longest_span); }},
    {"jitter", [](auto& to, auto& node) { to.jitter = node.boolean(); }},
});

constexpr auto rate_members = std::to_array<config_member<job_rate>>({
    {"count", [](auto& to, auto& node) { to.count = node.whole_number(); }},
    {"periodMs", [](auto& to, auto& node) { to.period = duration(node, longest_span); }},
});

constexpr auto trigger_members = std::to_array<config_member<job_trigger>>({
    {"from", [](auto& to, auto& node) { to.from = node.names(); }},
    {"events", [](auto& to, auto& node) { to.events = node.names(); }},
    {"where", [](auto& to, auto& node) { to.where = node.value(); }},
    {"when",
     [](auto& to, auto& node) { to.enters = node.word({"matches", "enters"}) == "enters"; }},
});

struct job_entry : job_definition, command_job {
  bool keeps_rules = false;

  job_schedule& ensure_schedule() { return schedule ? *schedule : schedule.emplace(); }
};

void read_rate(job_entry& to, const config_node& node) {
  node.read(rate_members, to.rules.rate.emplace());
  node.require("count");
}

constexpr auto job_members = std::to_array<config_member<job_entry>>({
    {"command", [](auto& to, auto& node) { to.command.arguments = command_words(node); }},
    {"concurrency", [](auto& to, auto& node) { to.concurrency = node.count(1024); }},
    {"prefetch", [](auto& to, auto& node) { to.prefetch = node.whole_number(10'000); }},
    {"keepRules", [](auto& to, auto& node) { to.keeps_rules = node.boolean(); }},
    {"maxAttempts", [](auto& to, auto& node) { to.rules.max_attempts = node.whole_number(); }},
    {"leaseMs", [](auto& to, auto& node) { to.rules.lease = duration(node); }},
    {"timeoutMs", [](auto& to, auto& node) { to.rules.timeout = duration(node); }},
    {"backoff", [](auto& to, auto& node) { node.read(job_backoff_members, to.rules.backoff); }},
    {"maxRunning", [](auto& to, auto& node) { to.rules.max_running = node.whole_number(); }},
    {"maxPerKey", [](auto& to, auto& node) { to.rules.max_per_key = node.whole_number(); }},
    {"rate", read_rate},
    {"keepMs", [](auto& to, auto& node) { to.rules.keep = duration(node, longest_span); }},
    {"keepDeadMs", [](auto& to, auto& node) { to.rules.keep_dead = duration(node, longest_span); }},
    {"cron",
     [](auto& to, auto& node) { to.ensure_schedule().cron = node.text("a cron expression"); }},
    {"timezone",
     [](auto& to, auto& node) { to.ensure_schedule().timezone = node.text("a time zone"); }},
    {"everyMs",
     [](auto& to, auto& node) { to.ensure_schedule().every = duration(node, longest_span); }},
    {"payload", [](auto& to, auto& node) { to.ensure_schedule().payload = node.value(); }},
    {"catchUp", [](auto& to, auto& node) { to.ensure_schedule().catch_up = node.boolean(); }},
    {"skipIfUnfinished",
     [](auto& to, auto& node) { to.ensure_schedule().skip_if_unfinished = node.boolean(); }},
    {"on", [](auto& to, auto& node) { node.read(trigger_members, to.on.emplace()); }},
});

void require_no_rules(const config_node& kind) {
  const std::set<std::string> allowed{"command", "concurrency", "prefetch", "keepRules"};
  for (const auto& member : kind.members())
    if (!allowed.contains(member.name()))
      member.refuse("no rule, since keepRules leaves them all as the file has them");
}

void read_jobs(config& to, const config_node& node) {
  for (const auto& kind : node.members()) {
    job_entry entry;
    kind.read(job_members, entry);
    entry.command.folder = to.file.parent_path();
    if (entry.keeps_rules)
      require_no_rules(kind);
    else
      to.store.jobs[kind.name()] = static_cast<job_definition&>(entry);
    if (!entry.command.arguments.empty()) to.jobs[kind.name()] = static_cast<command_job&>(entry);
  }
}

constexpr auto retain_members = std::to_array<config_member<retention_rule>>({
    {"path", [](auto& to, auto& node) { to.path = node.text(R"(a path such as "$.placedAt")"); }},
    {"for", [](auto& to, auto& node) { to.period = node.text(R"(a duration such as "P30D")"); }},
    {"unit", [](auto& to, auto& node) { to.unit = node.text(R"("seconds" or "milliseconds")"); }},
});

void read_retain(config& to, const config_node& node) {
  for (const auto& rule : node.members()) {
    rule.read(retain_members, to.store.retain[rule.name()]);
    rule.require("path");
    rule.require("for");
  }
}

void read_migrations(config& to, const config_node& node) {
  for (const auto& one : node.members()) {
    if (!one.value().is_array()) one.refuse("a list of steps");
    to.store.migrations.push_back({one.name(), one.value().get_array()});
  }
}

constexpr auto log_members = std::to_array<config_member<log_retention>>({
    {"keepMs", [](auto& to, auto& node) { to.age = duration(node, longest_span); }},
    {"keepBytes", [](auto& to, auto& node) { to.bytes = node.whole_number(); }},
});

constexpr auto top_members = std::to_array<config_member<config>>({
    {"model", read_model},
    {"database", read_database},
    {"durability", read_durability},
    {"capture", read_capture},
    {"views", read_views},
    {"consumers", read_consumers},
    {"jobs", read_jobs},
    {"retain", read_retain},
    {"migrations", read_migrations},
    {"server", [](auto& to, auto& node) { to.server = read_server(node, to.file.parent_path()); }},
    {"relay", read_relay},
    {"follow", read_follow},
    {"changeLog", [](auto& to, auto& node) { node.read(log_members, to.store.retention); }},
    {"busyTimeoutMs", [](auto& to, auto& node) { to.store.busy_timeout = duration(node); }},
    {"queueTimeoutMs", [](auto& to, auto& node) { to.store.queue_timeout = duration(node); }},
});

std::vector<std::string> secret_variables(const config& settings) {
  std::vector<std::string> names;
  names.reserve(settings.server.tokens.size());
  for (const auto& [name, token] : settings.server.tokens) names.push_back(token.env);
  if (settings.server.jwt) names.push_back(settings.server.jwt->env);
  const auto add = [&](const stream_address& stream) {
    names.insert(names.end(), {stream.token_env, stream.password_env});
  };
  if (settings.relay) add(*settings.relay);
  if (settings.follow) add(*settings.follow);
  std::erase(names, "");
  return names;
}

}  // namespace

std::optional<event_format> event_format_named(std::string_view name) {
  if (name == "millrace") return event_format::millrace;
  if (name == "dynamodb") return event_format::dynamodb;
  return std::nullopt;
}

std::optional<starting_position> starting_position_named(std::string_view name) {
  if (name == "TRIM_HORIZON") return starting_position::trim_horizon;
  if (name == "LATEST") return starting_position::latest;
  if (name == "SNAPSHOT") return starting_position::snapshot;
  return std::nullopt;
}

options program_defaults() {
  // Only the commands that do background work start expiry.
  options defaults{.capture = true, .starts_expiry = false};
  defaults.operators.use(math_pack()).use(statistics_pack()).use(finance_pack());
  return defaults;
}

config load_config(const fs::path& file, const std::optional<fs::path>& database) {
  if (std::error_code unknown; !fs::exists(file, unknown) && !unknown)
    throw error{errc::bad_input,
                fmt::format("there is no {}; run `millrace init`, or name a config with -c",
                            file.string())};
  const auto document = read_json_file(file);
  config settings{.file = file};
  const auto in_file = [&](const auto& step) {
    try {
      step();
    } catch (const error& failure) {
      throw located(failure, file.string());
    }
  };
  in_file([&] {
    const config_node root{document};
    root.read(top_members, settings);
    if (!settings.follow) root.require("model");
    if (!database) root.require("database");
  });
  if (database) settings.store.path = *database;
  if (settings.model_file) settings.model = read_json_file(*settings.model_file);
  in_file([&] { add_replication(settings); });
  const auto secrets = secret_variables(settings);
  for (auto& [name, consumer] : settings.consumers) consumer.command.secret_variables = secrets;
  for (auto& [kind, job] : settings.jobs) job.command.secret_variables = secrets;
  return settings;
}

error with_file_at_fault(const error& failure, const config& settings) {
  const auto model = settings.model_file ? settings.model_file->string()
                                         : settings.file.string() + ", in \"model\"";
  const auto database = settings.store.path.string();
  switch (failure.code()) {
    case errc::sqlite_too_old: return failure;
    case errc::bad_model:
    case errc::bad_index_path: return located(failure, model);
    case errc::model_drift: return located(failure, model + " does not match " + database);
    case errc::database:
    case errc::bad_input:
    case errc::corrupt_log:
    case errc::newer_format:
    case errc::outcome_unknown:
      return failure.reason().find(database) == std::string::npos ? located(failure, database)
                                                                  : failure;
    default: return located(failure, settings.file.string());
  }
}

std::vector<std::string> config_members() {
  auto names = member_names(top_members);
  const auto add = [&](const std::string& parent, const auto& members) {
    for (const auto& name : member_names(members)) names.push_back(parent + "." + name);
  };
  add("views.NAME", view_members);
  add("consumers.NAME", consumer_members);
  add("consumers.NAME.backoff", retry_members);
  add("jobs.KIND", job_members);
  add("jobs.KIND.backoff", job_backoff_members);
  add("jobs.KIND.rate", rate_members);
  add("jobs.KIND.on", trigger_members);
  add("retain.NAME", retain_members);
  add("changeLog", log_members);
  std::ranges::copy(server_members(), std::back_inserter(names));
  std::ranges::copy(replication_members(), std::back_inserter(names));
  return names;
}

}  // namespace millrace
