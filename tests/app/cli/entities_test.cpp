#include "tests/app/cli/shop.hpp"
#include "tests/support/blog.hpp"

using namespace millrace;
using namespace millrace::test;
using Catch::Contains;

namespace {

struct blog : shop {
  blog() {
    write_file(folder / "model.json", to_json(blog_model()));
    configure(R"({"perAuthor": {"sql": "select authorId, count(*) as n from Post group by 1"}})");
    ok({"import", "User", "-"}, "id,name,age,active\nada,Ada,36,true\nlin,Lin,,false\n");
    ok({"import", "Tag", "-"}, R"([{"name": "sql"}])");
    ok({"import", "Post", "-"}, "authorId,title,stars\nada,engines,5\nada,draft,1\n");
    ok({"import", "Post_Tag", "-"}, "Post_key,Tag_key\n1,sql\n");
  }
};

}  // namespace

TEST_CASE_METHOD(blog, "every command that takes a collection takes an entity") {
  CHECK(ok({"export", "User"}) == R"([{"id": "ada", "name": "Ada", "age": 36, "active": true},
                                      {"id": "lin", "name": "Lin", "active": false}])"_json);
  CHECK(ok({"get", "Post", "2"}).at(0).at("title") == "draft");
  CHECK(ok({"get", "Post_Tag", R"({"Post_key": 1, "Tag_key": "sql"})"}).as_array().size() == 1);
  CHECK(ok({"query", "--from", "Post", "$[?@.stars > 1].title"}) == R"(["engines"])"_json);
  CHECK(ok({"query", "select title from Post p join Post_Tag l on l.Post_key = p.id"}) ==
        R"([{"title": "engines"}])"_json);
  CHECK(ok({"view", "perAuthor"}) == R"([{"authorId": "ada", "n": 2}])"_json);
  CHECK_THAT(fails({"import", "Post", "-"}, "authorId\nnobody\n"), Contains("stored User"));
  CHECK(ok({"import", "Tag", "-", "--create"}, "name\nc++\n").as_array().back().at("imported") ==
        1);

  ok({"apply"}, R"({"op": "delete", "in": "User", "key": "ada"})");
  CHECK(ok({"changes", "--from", "Post"}).at(3).at("eventName") == "REMOVE");
  CHECK(ok({"view", "perAuthor"}) == "[]"_json);
  CHECK(ok({"check"}).at(0).at("ok") == true);
}

TEST_CASE_METHOD(blog, "load prints a graph, a page or its plan") {
  write_file(folder / "spec.json", R"({"select": ["id"], "include": {"posts": {
      "where": {"$ge": ["$it.stars", "$least"]}, "select": ["title"], "include": {"tags": true}}}})");
  CHECK(ok({"load", "User", "@spec.json", "--var", "least=2"}) == R"([
      {"id": "ada", "posts": [{"title": "engines", "tags": [{"name": "sql"}]}]},
      {"id": "lin", "posts": []}])"_json);
  CHECK(ok({"load", "Post"}) == ok({"export", "Post"}));

  auto spec = R"({"orderBy": "$it.stars", "select": ["id"], "take": 1})"_json;
  spec.as_object()["after"] = ok({"load", "Post", to_json(spec), "--page"}).at(0).at("cursor");
  CHECK(ok({"load", "Post", "-", "--page"}, to_json(spec)) == R"([{"rows": [{"id": 1}]}])"_json);
  CHECK(ok({"load", "Post", to_json(spec), "--explain"}).at(0).at("pagination") == "keyset");
  CHECK_THAT(fails({"load", "User", R"({"include": {"post": true}})"}),
             Contains("JD0032") && Contains(R"(did you mean "posts")"));
  CHECK_THAT(fails({"load", "User", "posts"}), Contains("SPEC"));
}
