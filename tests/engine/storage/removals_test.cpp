#include "engine/storage/removals.hpp"

#include "engine/model/tables.hpp"
#include "tests/support/log.hpp"

using namespace millrace;
using namespace millrace::test;

namespace {

struct removed_rows : empty_file {
  model tables = parse_model(R"({"$model": "0.1",
    "collections": {"notes": {"schema": {}, "key": null, "identity": "integer"}},
    "entities": {"User": {"schema": {"type": "object", "required": ["id"], "properties": {
      "id": {"type": "string", "x-entity": {"key": true}},
      "rev": {"type": "integer", "x-entity": {"version": true}}}}}}})"_json);
  const collection_model& notes =
      *std::ranges::find(tables.collections, "notes", &collection_model::name);
  const collection_model& users =
      *std::ranges::find(tables.collections, "User", &collection_model::name);
  removals::recorder recorder;

  removed_rows() { ensure_table(db, notes); }

  void add_user(const std::string& id, int version = 0) {
    auto row = db.query("SELECT jsonb(?)", to_json(json::object{{"id", id}, {"rev", version}}));
    row.step();
    recorder.add(users, 1, row.bytes(0));
  }

  void remove_user(const std::string& id, int version = 0) {
    add_user(id, version);
    recorder.write(db);
  }
};

}  // namespace

TEST_CASE_METHOD(removed_rows, "a key is allocated above every stored and every removed key") {
  CHECK(removals::allocate_keys(db, notes) == 1);
  db.run("INSERT INTO notes (rowid, doc) VALUES (5, jsonb('1'))");
  CHECK(removals::allocate_keys(db, notes) == 6);
  recorder.add(notes, 9, {});
  recorder.add(notes, 7, {});
  recorder.write(db);
  CHECK(removals::allocate_keys(db, notes) == 10);
  removals::retire_keys(db, "notes", 2);
  CHECK(removals::allocate_keys(db, notes) == 10);
}

TEST_CASE_METHOD(removed_rows, "allocation is refused when the keys would overflow") {
  removals::retire_keys(db, "notes", INT64_MAX - 2);
  CHECK(removals::allocate_keys(db, notes, 2) == INT64_MAX - 1);
  CHECK(CODE_OF(removals::allocate_keys(db, notes, 3)) == "MR2002");
}

TEST_CASE_METHOD(removed_rows, "the highest version under a removed key is remembered") {
  remove_user("ann", 4);
  remove_user("ann", 2);
  CHECK(removals::last_version(db, users, "ann") == 4);
  CHECK(removals::last_version(db, users, "bob").is_null());
}

TEST_CASE_METHOD(removed_rows, "the removals of a statement that failed leave no trace") {
  recorder.add(notes, 9, {});
  add_user("ann", 4);
  recorder.clear();
  recorder.write(db);
  CHECK(removals::highest_key(db, notes) == 0);
  CHECK(removals::count(db) == 0);
  CHECK(removals::last_version(db, users, "ann").is_null());
}

TEST_CASE_METHOD(removed_rows, "the history has the entities that were removed after a point") {
  remove_user("ann");
  const auto since = removals::count(db);
  remove_user("bob");
  const removals::history removed{db, 0};
  CHECK(removed.has(users, "ann", 0));
  CHECK_FALSE(removed.has(users, "ann", since));
  CHECK(removed.has(users, "bob", since));
  CHECK_FALSE(removed.has(users, "cy", 0));
}

TEST_CASE_METHOD(removed_rows, "the history keeps 10,000 removals, and says how far back it goes") {
  remove_user("first");
  for (int i = 0; i < 10'001; ++i) add_user(std::to_string(i));
  recorder.write(db);
  CHECK(removals::count(db) == 10'002);
  const removals::history removed{db, 0};
  CHECK_FALSE(removed.reaches_back_to(1));
  CHECK(removed.reaches_back_to(2));
  CHECK_FALSE(removed.has(users, "first", 0));
  CHECK(removed.has(users, "1", 2));
}
