#pragma once

#include "tests/support/blog.hpp"

namespace millrace::test {

/// A model of A, with these properties beside its key, and B, with those.
inline json::value two_entities(const std::string& a, const std::string& b = {}) {
  const auto entity = [](const std::string& more) {
    return R"({"schema": {"properties": {"id": {"type": "integer", "x-entity": {"key": true}})" +
           (more.empty() ? "" : ", " + more) + "}}}";
  };
  return parse_json(R"({"$model": "0.1", "entities": {"A": )" + entity(a) + R"(, "B": )" +
                    entity(b) + "}}");
}

inline std::string relation(const std::string& members, const std::string& name = "p") {
  return '"' + name + R"(": {"x-entity": {"relation": {)" + members + "}}}";
}

inline const std::string cascade = R"(, "onDelete": "cascade")";

}  // namespace millrace::test
