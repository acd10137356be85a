#pragma once

#include "tests/support/shop.hpp"

namespace millrace::test {

/// Every kind of column, key, default and relation.
inline json::value blog_model() {
  return R"({"$model": "0.1",
  "collections": {"audits": {"key": "/id", "indexes": [{"name": "by_user", "path": "$.user"}],
    "schema": {"properties": {"id": {"type": "integer"}, "user": {"type": "string"}}}}},
  "entities": {
    "User": {"schema": {"type": "object", "required": ["id"], "$defs": {"text": {"type": "string"}}, "properties": {
      "id": {"type": "string", "x-entity": {"key": true, "default": "uuid"}},
      "name": {"$ref": "#/$defs/text"},
      "email": {"type": "string", "x-entity": {"unique": true}},
      "age": {"type": "integer", "minimum": 0},
      "score": {"type": ["number", "null"], "x-entity": {"index": true}},
      "active": {"type": "boolean"},
      "role": {"type": "string", "enum": ["admin", "it's me"]},
      "joined": {"type": "string", "format": "date-time", "x-entity": {"column": "integer", "index": true}},
      "motto": {"type": ["string", "null"], "x-entity": {"column": "json"}},
      "profile": {"type": "object"},
      "cardId": {"type": "integer"},
      "card": {"x-entity": {"relation": {"to": "Card", "via": "cardId", "onDelete": "setNull"}}},
      "reports": {"x-entity": {"relation": {"to": "User", "many": true, "via": "bossId", "onDelete": "restrict"}}},
      "posts": {"x-entity": {"relation": {"to": "Post", "many": true, "via": "authorId", "onDelete": "cascade"}}}}}},
    "Post": {"schema": {"type": "object", "required": ["id", "authorId"], "properties": {
      "id": {"type": "integer", "x-entity": {"key": true, "default": "auto"}},
      "authorId": {"type": "string"},
      "title": {"type": "string"},
      "stars": {"type": "integer"},
      "author": {"x-entity": {"relation": {"to": "User", "via": "authorId", "onDelete": "cascade"}}},
      "tags": {"x-entity": {"relation": {"to": "Tag", "many": true}}}}}},
    "Tag": {"schema": {"type": "object", "properties": {
      "name": {"type": "string", "x-entity": {"key": true}},
      "posts": {"x-entity": {"relation": {"to": "Post", "many": true}}}}}},
    "Card": {"schema": {"type": "object", "properties": {
      "id": {"type": "integer", "x-entity": {"key": true}},
      "holder": {"type": "string", "x-entity": {"default": {"value": "nobody"}}},
      "label": {"type": "string", "x-entity": {"default": {"query": {"$concat": ["for ", "$.holder"]}}}},
      "issued": {"type": "string", "format": "date", "x-entity": {"default": "now", "column": "integer"}},
      "changed": {"type": "string", "format": "date-time", "x-entity": {"default": "updated"}},
      "version": {"type": "integer", "x-entity": {"version": true}}}}},
    "Seat": {"schema": {"type": "object", "properties": {
      "row": {"type": "string", "x-entity": {"key": true}},
      "number": {"type": "integer", "x-entity": {"key": true}},
      "price": {"type": "number"}}}}}})"_json;
}

/// Ada has a card, three posts and two reports, one of whom has a post. It captures changes.
inline store open_blog(options settings = {}) {
  settings.capture = true;
  auto db = store::open(blog_model(), settings);
  const auto tables = R"({"Card": [{"id": 7}], "Tag": [{"name": "c++"}, {"name": "sql"}],
    "User": [{"id": "ada", "name": "Ada", "age": 36, "cardId": 7, "profile": {"langs": ["en", "fr"]}},
             {"id": "lin", "name": "Lin", "age": 64, "bossId": "ada"},
             {"id": "kid", "name": "Kid", "age": 8, "bossId": "ada"}],
    "Post": [{"authorId": "ada", "title": "engines", "stars": 5, "tags": ["sql", "c++"]},
             {"authorId": "ada", "title": "draft", "stars": 1},
             {"authorId": "ada", "title": "notes", "stars": 3},
             {"authorId": "lin", "title": "joins", "stars": 4, "tags": ["sql"]}]})"_json;
  for (const auto& [name, rows] : tables.as_object())
    for (const auto& row : rows.as_array()) db.collection(name).insert(row);
  return db;
}

/// Each change as "MODIFY User u1", with any second key part after a slash.
inline std::vector<std::string> events_after(const store& db, log_position position) {
  std::vector<std::string> lines;
  for (const auto& one : db.changes({.after = position}).changes) {
    const json::value event = to_event(one);
    const auto text = [&](const char* path) {
      return std::string{event.at_pointer(path).as_string()};
    };
    lines.push_back(text("/eventName") + " " + one.collection + " " + text("/keys/pk") +
                    (text("/keys/sk").empty() ? "" : "/" + text("/keys/sk")));
  }
  return lines;
}

using lines = std::vector<std::string>;

}  // namespace millrace::test
