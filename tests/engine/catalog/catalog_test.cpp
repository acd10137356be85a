#include "engine/catalog/catalog.hpp"

#include "tests/support/log.hpp"

using namespace millrace;
using namespace millrace::test;

namespace {

struct empty_catalog : empty_file {
  catalog definitions{db};

  bool define(const json::value& body, const json::value& settings = nullptr) {
    return definitions.define(kind::job, {"mail", body, settings});
  }

  std::int64_t generation() { return definitions.generation(kind::job, "mail").value(); }
};

}  // namespace

TEST_CASE("a catalog is installed once, and one of a newer format is refused") {
  sqlite::connection db{{}};
  catalog definitions{db};
  CHECK_FALSE(definitions.installed());
  definitions.install();
  CHECK(definitions.installed());
  CHECK_FALSE(definitions.upgrade());
  definitions.set_fact("format", 99);
  CHECK(CODE_OF(definitions.installed()) == "MR0002");
}

TEST_CASE_METHOD(empty_catalog, "a new body starts a generation, and new settings do not") {
  CHECK(define(1));
  CHECK_FALSE(define(1, "slower"));
  CHECK(generation() == 1);
  CHECK(definitions.find(kind::job, "mail").value().settings == "slower");
  CHECK(define(2));
  CHECK(generation() == 2);
  CHECK_FALSE(definitions.find(kind::view, "mail"));
}

TEST_CASE_METHOD(empty_catalog, "defining the same again writes nothing") {
  define(R"({"a": 1, "b": 2})"_json);
  db.execute("PRAGMA query_only = ON");
  CHECK_FALSE(define(R"({"b": 2, "a": 1})"_json));
}

TEST_CASE_METHOD(empty_catalog, "the order of members is part of a view's definition") {
  const auto settings = R"({"throttleMs": 0})"_json;
  definitions.define(kind::view, {"v", R"({"a": 1, "b": 2})"_json, settings});
  CHECK(definitions.define(kind::view, {"v", R"({"b": 2, "a": 1})"_json, settings}));
}

TEST_CASE_METHOD(empty_catalog, "a replaced body is refused until the catalog forgets it") {
  define(1);
  define(2);
  CHECK(CODE_OF(define(1)) == "MR2010");
  CHECK(CODE_OF(define(1, "other settings")) == "MR2010");
  CHECK(generation() == 2);
  SECTION("because it is reinstated") {
    definitions.reinstate(kind::job, {"mail", 1});
  }
  SECTION("because the name is dropped") {
    define(nullptr);
  }
  SECTION("because the name is removed") {
    definitions.remove(kind::job, "mail");
    define(3);
  }
  CHECK(define(1));
}

TEST_CASE_METHOD(empty_catalog, "replaced settings are refused, and new ones are taken") {
  define(1, "first");
  define(1, "second");
  CHECK(CODE_OF(define(1, "first")) == "MR2010");
  CHECK_NOTHROW(define(1, "third"));
}

TEST_CASE_METHOD(empty_catalog, "a dropped definition is not listed, but keeps its generation") {
  for (const auto* name : {"zip", "mail", "bill"}) definitions.define(kind::job, {name, 1});
  define(nullptr);
  std::vector<std::string> names;
  for (const auto& one : definitions.all(kind::job)) names.push_back(one.name);
  CHECK(names == std::vector<std::string>{"bill", "zip"});
  define(1);
  CHECK(generation() == 3);
}

TEST_CASE_METHOD(empty_catalog, "the version rises with a collection, a removal or a migration") {
  auto seen = definitions.version();
  const auto rose = [&] {
    const auto before = std::exchange(seen, definitions.version());
    return seen > before;
  };
  definitions.define(kind::collection, {"orders", 1});
  CHECK(rose());
  definitions.define(kind::collection, {"orders", 1});
  CHECK_FALSE(definitions.remove(kind::collection, "absent"));
  CHECK_FALSE(rose());
  CHECK(definitions.remove(kind::collection, "orders"));
  CHECK(rose());
  definitions.count_migration();
  CHECK(rose());
}

TEST_CASE_METHOD(empty_catalog, "a migration fences whoever counted them before it") {
  const auto seen = definitions.migrations();
  CHECK_NOTHROW(definitions.require_migrations(seen));
  definitions.count_migration();
  CHECK(CODE_OF(definitions.require_migrations(seen)) == "MR2010");
}

TEST_CASE_METHOD(empty_catalog, "the log is consumed as far as its lowest checkpoint") {
  CHECK_FALSE(definitions.consumed());
  db.run(
      "INSERT INTO _millrace_checkpoints (kind, name, shard, position) "
      "VALUES ('view', 'v', 0, 9), ('consumer', 'c', 0, 7), ('consumer', 'c', 1, 4)");
  CHECK(definitions.consumed() == 4U);
}
