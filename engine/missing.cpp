#include "engine/missing.hpp"

#include <fmt/format.h>

#include "engine/json/writer.hpp"

namespace millrace {

error missing_document(const std::string& collection, const json::value& key) {
  return {errc::no_such_document,
          fmt::format("\"{}\" has no document with the key {}", collection, excerpt(key)),
          {.collection = collection, .key = key}};
}

}  // namespace millrace
