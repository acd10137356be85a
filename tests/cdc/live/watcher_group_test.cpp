#include "cdc/live/watcher_group.hpp"

#include "actors/actor_host.hpp"
#include "engine/catalog/catalog_snapshot.hpp"
#include "engine/storage/writer.hpp"
#include "setup/registration.hpp"
#include "tests/support/shop.hpp"

using namespace millrace;
using namespace millrace::test;

namespace {

constexpr auto cheap = "select id from orders where total < 10";
constexpr auto dear = "select id from orders where total >= 10";

// A group and a file in memory, with no actors. The test takes each step itself.
struct watched_file {
  std::shared_ptr<environment> env = make_threaded_host();
  options settings{.capture = true, .views = {{"v", {"select count(*) as n from orders"}}}};
  table_set model{parse_model(shop_model()), nullptr, *env};
  database_file file{settings, *env};
  catalog_snapshot pinned{0, registration{model, settings, *env}.apply(file).tables, {}, false};
  writer out{file, model, *env};
  live_shapes shapes;
  watcher_group group{1 << 20, [] { return steady_time{}; }};
  std::uint64_t watchers = 0;
  std::optional<error> view_failure;

  std::shared_ptr<const live_plan> plan(const char* query) {
    return std::make_shared<live_plan>(plan_live(pinned, shapes, {.query = query}, std::nullopt));
  }

  // Each query's text is its id.
  watcher_group::subscriber join(const std::vector<const char*>& texts) {
    std::vector<live_subscriber::query> queries;
    queries.reserve(texts.size());
    for (const auto* text : texts) queries.push_back({text, plan(text)});
    auto watcher = std::make_shared<live_subscriber>(++watchers, queries, live_options{});
    group.join(watcher);
    return watcher;
  }

  chunk_ptr commit(const std::vector<json::value>& orders) {
    out.begin();
    for (const auto& one : orders)
      out.apply(model.at("orders").prepare_store(one, if_exists::replace));
    out.end_transaction();
    return out.commit().last_chunk;
  }

  void publish_from_file() {
    const sqlite::snapshot one_state{out.db()};
    group.settle_from(out.db(), 0,
                      [&](const std::string&) { return watcher_group::view_state{view_failure}; });
    group.publish();
  }

  void publish_from_log(const chunk_ptr& chunk) {
    group.add_changes(*chunk);
    REQUIRE(group.settle());
    group.publish();
  }
};

live_event next_of(const watcher_group::subscriber& watcher) {
  return watcher->mailbox.try_take().value();
}

}  // namespace

TEST_CASE_METHOD(watched_file, "a group sends a new watcher a snapshot, and the others nothing") {
  commit({order("a", 1), order("b", 20)});
  const auto first = join({cheap, dear});
  CHECK(group.owes_snapshots());
  publish_from_file();
  CHECK_FALSE(group.owes_snapshots());
  const auto event = next_of(first);
  CHECK(event.position == 2);
  CHECK(*event.updates.at(0).rows == R"([{"id": "a"}])"_json);
  CHECK(*event.updates.at(1).rows == R"([{"id": "b"}])"_json);

  const auto second = join({cheap});
  publish_from_file();
  CHECK(*next_of(second).updates.at(0).rows == R"([{"id": "a"}])"_json);
  CHECK_FALSE(first->mailbox.try_take());
}

TEST_CASE_METHOD(watched_file, "a group sends one event for a commit, to the watchers it touches") {
  const auto of_both = join({cheap, dear});
  const auto of_dear = join({dear});
  publish_from_file();
  next_of(of_both);
  next_of(of_dear);

  publish_from_log(commit({order("a", 1)}));
  CHECK(next_of(of_both).updates.at(0).id == cheap);
  CHECK_FALSE(of_dear->mailbox.try_take());

  publish_from_log(commit({order("a", 30)}));
  const auto event = next_of(of_both);
  CHECK(event.position == 2);
  CHECK(event.updates.size() == 2);
  json::array rows;
  next_of(of_dear).updates.at(0).apply_to(rows);
  CHECK(rows == R"([{"id": "a"}])"_json);
}

TEST_CASE_METHOD(watched_file, "a watcher that leaves a group does not take a shared answer") {
  const auto leaving = join({cheap});
  const auto staying = join({cheap});
  publish_from_file();
  next_of(leaving);
  next_of(staying);
  group.leave(*leaving);
  publish_from_log(commit({order("a", 1)}));
  CHECK_FALSE(leaving->mailbox.try_take());
  CHECK(next_of(staying).position == 1);
  group.leave(*staying);
  CHECK(group.empty());
}

TEST_CASE_METHOD(watched_file, "after a failure, a group starts every watcher from a snapshot") {
  const auto watcher = join({cheap});
  publish_from_file();
  next_of(watcher);
  group.report({errc::database, "the disk failed"});
  CHECK(next_of(watcher).updates.at(0).failure.value().id() == "JD2005");
  commit({order("a", 1)});
  group.restart();
  CHECK(group.owes_snapshots());
  publish_from_file();
  CHECK(*next_of(watcher).updates.at(0).rows == R"([{"id": "a"}])"_json);
}

TEST_CASE_METHOD(watched_file, "a view's failure reaches only the queries that read it") {
  const auto watcher = join({"select n from v", cheap});
  CHECK(group.views() == std::set<std::string>{"v"});
  CHECK(group.mixed_sources().empty());
  view_failure = error{errc::view_behind, "it is backfilling"};
  publish_from_file();
  const auto event = next_of(watcher);
  CHECK(event.updates.at(0).failure.value().id() == "MR2008");
  CHECK(event.updates.at(1).rows);

  view_failure.reset();
  publish_from_file();
  CHECK(next_of(watcher).updates.at(0).rows);
}

TEST_CASE_METHOD(watched_file, "a group names the sources of a query that joins a view") {
  const auto watcher = join({"select id from orders join v on total = n"});
  CHECK(group.mixed_sources() == std::set<std::string>{"orders", "v"});
  group.leave(*watcher);
  CHECK(group.mixed_sources().empty());
  CHECK(group.views().empty());
}

TEST_CASE_METHOD(watched_file, "a query that is planned again gets a snapshot from its new plan") {
  commit({order("a", 1)});
  const auto watcher = join({"select n from v"});
  watcher->queries[0].wanted = std::make_shared<live_query>();
  publish_from_file();
  next_of(watcher);
  group.replan_views([&](const auto&, const auto&) { return plan(cheap); });
  CHECK(group.views().empty());
  publish_from_file();
  CHECK(*next_of(watcher).updates.at(0).rows == R"([{"id": "a"}])"_json);
}

TEST_CASE_METHOD(watched_file, "a watcher that a group has ended cannot join again") {
  const auto watcher = join({cheap});
  group.end_all({errc::closed, "the store is closed"});
  CHECK(watcher->mailbox.has_ended());
  group.join(watcher);
  CHECK(group.empty());
}
