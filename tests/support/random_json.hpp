#pragma once

#include <cmath>
#include <random>

#include "millrace/json.hpp"

namespace millrace::test {

/// Seeded, untidy JSON: odd names, escapes, astral characters and awkward numbers.
class random_json {
public:
  explicit random_json(std::uint64_t seed) : random_{seed} {}

  std::size_t below(std::size_t limit) { return random_() % limit; }

  std::string text() {
    using namespace std::string_literals;
    static const std::vector<std::string> texts{"",
                                                "a",
                                                "b",
                                                "0",
                                                "-",
                                                "a.b",
                                                "a\"b",
                                                "a\\b",
                                                "a\0b"s,
                                                "é😀",
                                                "it's\n",
                                                "~/",
                                                std::string(300, 'x')};
    return texts[below(texts.size())];
  }

  json::value number() {
    switch (below(5)) {
      case 0: return static_cast<std::int64_t>(random_());
      case 1: return random_();
      case 2: return std::ldexp(static_cast<double>(random_()), static_cast<int>(below(200)) - 150);
      case 3: return static_cast<double>(below(1000)) / 100;
      default: return static_cast<std::int64_t>(below(7)) - 3;
    }
  }

  json::value value(int depth = 3) {
    switch (below(depth > 0 ? 7 : 4)) {
      case 0: return below(2) == 0 ? json::value() : json::value(below(2) == 0);
      case 1: return json::value(text());
      case 2:
      case 3: return number();
      case 4: {
        json::array items;
        for (auto left = below(5); left > 0; --left) items.push_back(value(depth - 1));
        return items;
      }
      default: return object(depth);
    }
  }

  json::object object(int depth = 3) {
    json::object members;
    for (auto left = below(6); left > 0; --left) members[text()] = value(depth - 1);
    return members;
  }

private:
  std::mt19937_64 random_;
};

}  // namespace millrace::test
