#include "cdc/dataflow/row_bytes.hpp"

#include "engine/query/values/json_form.hpp"
#include "tests/support/support.hpp"

namespace millrace::relational::dataflow {
namespace {

std::vector<value> assorted_values(arena& memory) {
  std::vector<value> all{value::integer(INT64_MIN),
                         value::integer(INT64_MAX),
                         value::time(kind::date, -micros_per_day),
                         value::time(kind::timestamptz, -micros_per_day),
                         value::time(kind::timestamp, 1),
                         value::of_interval({1, 0, 0}),
                         value::of_interval({0, 30, 0}),
                         value::of_interval({-1, 2, -3})};
  for (const auto* text :
       {"0.000", "1.0", "1.01", "1.1", "10", "-1.10", "-1.101", "1e300", "-1e-300",
        "99999999999999999999999999999999999999", "-18446744073709551616.5"})
    all.push_back(value::number(*decimal::parse(text), memory));
  const auto parsed = parse_json(R"([null, false, true, 0, 1, -1, 100, 101, "", "a", "a\u0000",
      "a\u0001", "ab", "é", [], [1], [1, 2], {}, {"a": 1, "b": 2}, {"b": 2, "a": 1}])");
  for (const auto& one : parsed.as_array()) all.push_back(from_json(one, memory).kept_in(memory));
  return all;
}

TEST_CASE("a value's bytes give it back") {
  arena memory;
  std::string row;
  const auto all = assorted_values(memory);
  for (const auto one : all) append_value(row, one);
  std::string_view rest = row;
  for (const auto one : all) {
    const auto read = take_value(rest, memory);
    CHECK(read.type() == one.type());
    CHECK(to_json(as_json(read)) == to_json(as_json(one)));
    CHECK(equal(read, one));
  }
  CHECK(rest.empty());
}

TEST_CASE("order bytes sort as their values do, whatever follows them") {
  arena memory;
  const sort_key direction{nullptr, GENERATE(false, true), GENERATE(false, true)};
  const auto all = assorted_values(memory);
  for (const auto a : all)
    for (const auto b : all) {
      CAPTURE(as_json(a), as_json(b));
      std::array<std::string, 2> bytes;
      append_order(bytes[0], a, direction);
      append_order(bytes[1], b, direction);
      const bool is_reversed =
          a.is_null() || b.is_null() ? !direction.nulls_first : direction.descending;
      const int order = is_reversed ? compare(b, a) : compare(a, b);
      CHECK((bytes[0] == bytes[1]) == (order == 0));
      if (order < 0) CHECK(past(bytes[0]) < bytes[1]);
    }
}

}  // namespace
}  // namespace millrace::relational::dataflow
