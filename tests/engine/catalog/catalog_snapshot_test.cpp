#include "engine/catalog/catalog_snapshot.hpp"

#include "actors/actor_host.hpp"
#include "cdc/views/stored_view.hpp"
#include "tests/support/shop.hpp"

using namespace millrace;
using namespace millrace::test;

namespace {

constexpr auto counting = "select count(*) as n from orders";
constexpr auto summing = "select sum(total) as revenue from orders";

struct shop_catalog {
  std::shared_ptr<environment> env = make_threaded_host();
  table_set model{parse_model(shop_model()), nullptr, *env};
  catalog_versions versions{model, {}};

  table_set with_view(const char* query) const {
    return view_schema{model, {definition_of("v", view_definition{query})}, *env}.tables();
  }
};

void plan(const pinned_catalog& pinned, const char* query) {
  pinned->queries.compile(query, "", std::nullopt);
}

}  // namespace

TEST_CASE_METHOD(shop_catalog, "a pinned snapshot does not change when a later one is published") {
  const auto without = versions.pin();
  versions.publish(1, with_view(counting));
  const auto counted = versions.pin();
  versions.publish(2, with_view(summing));
  const auto summed = versions.pin();

  CHECK(without->tables.find("v") == nullptr);
  CHECK(counted->version == 1);
  CHECK_NOTHROW(plan(counted, "select n from v"));
  CHECK(CODE_OF(plan(counted, "select revenue from v")) == "MR0004");
  CHECK(summed->version == 2);
  CHECK_NOTHROW(plan(summed, "select revenue from v"));
  CHECK(CODE_OF(plan(summed, "select n from v")) == "MR0004");
  CHECK(&summed->tables.at("orders") == &versions.first().tables.at("orders"));
}

TEST_CASE_METHOD(shop_catalog, "a snapshot lives only while it is the latest or is pinned") {
  versions.publish(1, with_view(counting));
  auto pinned = versions.pin();
  const std::weak_ptr watched = pinned;
  versions.publish(2, model);
  CHECK_FALSE(watched.expired());
  pinned.reset();
  CHECK(watched.expired());
}

TEST_CASE_METHOD(shop_catalog, "a snapshot that is published late does not replace a newer one") {
  versions.publish(2, with_view(summing));
  const auto latest = versions.pin();
  versions.publish(GENERATE(1, 2), with_view(counting));
  CHECK(versions.pin() == latest);
}

TEST_CASE_METHOD(shop_catalog, "a view keeps its shape while its members and sources stay") {
  versions.publish(1, with_view(counting));
  const auto is_same = [&](const char* query) {
    return versions.pin()->has_same_shape(with_view(query).at("v").model());
  };
  CHECK(is_same("select max(total) as n from orders"));
  CHECK_FALSE(is_same(summing));
  CHECK_FALSE(is_same("select count(*) as n from notes"));
  CHECK_FALSE(versions.first().has_same_shape(with_view(counting).at("v").model()));
}

TEST_CASE_METHOD(shop_catalog, "tables that the store's profile does not fit are not published") {
  const profile bounds{.predicates = {{"v", R"({"$gt": ["$it.n", 0]})"_json}}};
  catalog_versions bounded{with_view(counting), {.profile = bounds}};
  const auto before = bounded.pin();
  CHECK_THROWS_AS(bounded.publish(1, model), error);
  CHECK(bounded.pin() == before);
}
