#include "actors/actor_host.hpp"
#include "cdc/plain/pipeline.hpp"
#include "cdc/views/tree.hpp"
#include "setup/registration.hpp"
#include "tests/support/shop.hpp"

using namespace millrace;
using namespace millrace::test;

namespace {

struct open_file {
  std::shared_ptr<actor_host> world = make_threaded_host();
  options settings{.views = {{"v", {{{"$count", "$.notes[*]"}}}}}};
  table_set model{parse_model(shop_model()), json_schema(), *world};
  database_file file{settings, *world};
  table_set tables = registration{model, settings, *world}.apply(file).tables;
  writer out{file, tables, *world};

  void add_note() {
    out.apply(tables.at("notes").prepare_store(1, if_exists::fail));
    out.end_transaction();
  }
};

}  // namespace

TEST_CASE_METHOD(open_file, "a deferred foreign key fails its own caller, not the commit") {
  out.db().execute(
      "CREATE TABLE child (note INTEGER REFERENCES notes DEFERRABLE INITIALLY DEFERRED)");
  out.begin();
  add_note();
  CHECK(CODE_OF(out.atomically([&] { out.db().run("INSERT INTO child VALUES (9)"); })) == "JD2005");
  out.atomically([&] {
    out.atomically([&] { out.db().run("INSERT INTO child VALUES (2)"); });
    add_note();
  });
  CHECK(out.commit().head == 2);
  CHECK(out.db().scalar("SELECT group_concat(note) FROM child") == "2");
}

TEST_CASE_METHOD(open_file, "an update that a view has already taken does not count twice") {
  const auto forest = load_views(out.db(), tables, *world);
  const auto& view = *forest.tree_of("v");
  out.begin();
  view.advance(out, {});
  add_note();
  const auto chunk = out.commit().last_chunk;

  view_pipeline pipeline{view.views().front()->plan};
  pipeline.add_change(*record_reader{*chunk}.next());
  const view_update update{0, 1, true, {pipeline.take()}};
  out.begin();
  const auto reached = view.advance(out, update).position;
  CHECK(view.advance(out, update).position == reached);
  out.commit();
  json::array rows;
  view.read(out.db(), 0, [&](const view_item& row) { rows.push_back(parse_json(row.text)); });
  CHECK(rows == json::array{1});
}
