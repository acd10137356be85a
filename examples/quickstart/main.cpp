#include <iostream>

#include <millrace/millrace.hpp>

int main() {
  const auto model = millrace::parse_json(R"({"$model": "0.1", "collections": {"orders": {
      "key": "/id", "schema": {"properties": {"total": {"type": "number", "minimum": 0}}}}}})");
  const auto revenue = millrace::parse_json(R"({
      "$for": {"o": "$.orders[*]"}, "$groupby": {"customer": "$o.customer"},
      "$return": {"customer": "$customer", "total": {"$sum": "$o.total"}}})");
  const auto db =
      millrace::store::open(model, {.path = "shop.db", .views = {{"revenue", {revenue}}}});

  const auto orders = db.collection("orders");
  db.transaction([&] {
    orders.put({{"id", "o1"}, {"customer", "ann"}, {"total", 12.5}});
    orders.put({{"id", "o2"}, {"customer", "ann"}, {"total", 30}});
  });
  orders.increment("o1", "/total", 5);

  std::cout << millrace::to_json(db.view("revenue").rows()) << '\n';
  // [{"customer":"ann","total":47.5}]
}
