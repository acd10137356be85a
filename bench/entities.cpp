// Entities: a graph of three levels in one load, and inserts through a unit of work.
#include "bench/harness.hpp"

namespace millrace::bench {
namespace {

store open_forum(const options& settings) {
  return store::open(parse_json(R"({"$model": "0.1", "entities": {
    "User": {"schema": {"type": "object", "required": ["id"], "properties": {
      "id": {"type": "string", "x-entity": {"key": true}},
      "name": {"type": "string"}, "age": {"type": "integer", "minimum": 0},
      "posts": {"x-entity": {"relation":
        {"to": "Post", "many": true, "via": "userId", "onDelete": "cascade"}}}}}},
    "Post": {"schema": {"type": "object", "required": ["id"], "properties": {
      "id": {"type": "string", "x-entity": {"key": true}}, "userId": {"type": "string"},
      "title": {"type": "string"}, "stars": {"type": "integer", "minimum": 0},
      "comments": {"x-entity": {"relation":
        {"to": "Comment", "many": true, "via": "postId", "onDelete": "cascade"}}}}}},
    "Comment": {"schema": {"type": "object", "required": ["id"], "properties": {
      "id": {"type": "string", "x-entity": {"key": true}},
      "postId": {"type": "string"}, "text": {"type": "string"}}}}}})"),
                     settings);
}

std::string numbered(std::string prefix, std::size_t number) {
  return prefix.append(std::to_string(number));
}

json::object user(std::size_t i) {
  return {{"id", numbered("u", i)}, {"name", numbered("user ", i)}, {"age", 20 + i % 50}};
}

json::object load_graph(const options& settings) {
  const auto db = open_forum(settings);
  auto work = db.unit_of_work();
  for (std::size_t i = 0; i < 200; ++i) work.add("User", user(i));
  for (std::size_t i = 0; i < 2000; ++i)
    work.add("Post", {{"id", numbered("p", i)},
                      {"userId", numbered("u", i % 200)},
                      {"title", numbered("post ", i)},
                      {"stars", i % 5}});
  for (std::size_t i = 0; i < 6000; ++i)
    work.add("Comment", {{"id", numbered("c", i)},
                         {"postId", numbered("p", i % 2000)},
                         {"text", numbered("comment ", i)}});
  const auto stored = work.save().inserted;

  const auto spec = parse_json(R"({"include": {"posts": {"include": {"comments": true}}}})");
  json::array users;
  const auto check = [&] {
    std::size_t posts = 0;
    std::size_t comments = 0;
    for (const auto& one : users)
      for (const auto& post : one.at("posts").as_array()) {
        posts += post.at("userId") == one.at("id") ? 1 : 0;
        for (const auto& comment : post.at("comments").as_array())
          comments += comment.at("postId") == post.at("id") ? 1 : 0;
      }
    verify(users.size() == 200 && posts == 2000 && comments == 6000, "the graph is whole");
  };
  // The timing includes freeing the last graph, as the peers' includes their garbage collection.
  return {{"n", stored},
          {"ms", median_ms([&] { users = db.entity("User").load(spec).rows; }, check)}};
}

const cell graph{"graph_load", "", load_graph};

json::object insert_users(const options& settings) {
  constexpr std::size_t per_save = 2000;
  const auto db = open_forum(settings);
  std::size_t added = 0;
  const auto save = [&] {
    auto work = db.unit_of_work();
    for (std::size_t i = 0; i < per_save; ++i) work.add("User", user(added++));
    work.save();
  };
  const auto ms = median_ms(save, [] {});
  verify(db.query({{"$count", "$.User[*]"}}).to_array().at(0) == added, "every user is stored");
  return {{"n", per_save}, {"ms", ms}};
}

const cell inserts{"uow_insert", "", insert_users};

}  // namespace
}  // namespace millrace::bench
