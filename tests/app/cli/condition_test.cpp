#include "tests/app/cli/shop.hpp"

using namespace millrace;
using namespace millrace::test;
using Catch::Contains;

TEST_CASE_METHOD(shop, "delete and update take a condition in SQL") {
  ok({"import", "orders", "-"}, R"({"id": "a", "total": 1} {"id": "b", "total": 2})");
  CHECK_THAT(fails({"delete", "orders", R"({"id": "a"})"}), Contains("tests nothing"));
  CHECK_THAT(fails({"delete", "orders", "id"}), Contains("tests nothing"));
  ok({"update", "orders", R"("total" > :least)", "--var", "least=1", "--set", R"({"total": 9})"});
  ok({"delete", "orders", "id = 'a'"});
  CHECK(ok({"export", "orders"}) == R"([{"id": "b", "total": 9}])"_json);
}
