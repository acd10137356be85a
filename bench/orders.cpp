#include "bench/orders.hpp"

#include <fmt/chrono.h>

namespace millrace::bench {
namespace {

constexpr std::array statuses{"placed", "paid", "packed", "shipped", "delivered"};

json::value make_order(std::size_t i) {
  const auto signed_pick = [](std::size_t index, std::size_t limit) {
    return static_cast<std::int64_t>(pick(index, limit));
  };
  json::array items;
  for (int k = 0; k < 3; ++k)
    items.push_back({{"sku", fmt::format("SKU-{}-STD", 10'000'000 + pick(i * 3 + k, 5000))},
                     {"quantity", 1 + k},
                     {"price", 1000 + signed_pick(i + k, 9000)}});
  const auto placed = fmt::gmtime(static_cast<std::time_t>(1'750'000'000 + i));
  return {{"id", order_id(i)},
          {"customerId", customer_id(i % 1000)},
          {"status", statuses.at(pick(i, 5))},
          {"total", 100 + signed_pick(i + 1'000'000, 99'900)},
          {"placedAt", fmt::format("{:%Y-%m-%dT%H:%M:%S}.000Z", placed)},
          {"items", std::move(items)}};
}

}  // namespace

std::size_t pick(std::size_t index, std::size_t limit) {
  auto hash = static_cast<std::uint32_t>(index + 1) * 0x9e3779b1U;
  hash = (hash ^ (hash >> 16)) * 0x85ebca6bU;
  hash = (hash ^ (hash >> 13)) * 0xc2b2ae35U;
  return (hash ^ (hash >> 16)) % limit;
}

std::string order_id(std::size_t index) {
  return fmt::format("ord-{:08}", index);
}

std::string customer_id(std::size_t customer) {
  return fmt::format("cust-{:06}", customer);
}

json::value order_model() {
  return parse_json(R"({"$model": "0.1", "collections": {"orders": {
    "key": "/id",
    "indexes": [{"name": "by_customer", "path": "$.customerId"}, {"name": "by_status", "path": "$.status"}],
    "schema": {
      "type": "object",
      "required": ["id", "customerId", "status", "total", "placedAt", "items"],
      "properties": {
        "id": {"type": "string"},
        "customerId": {"type": "string"},
        "status": {"type": "string", "enum": ["placed", "paid", "packed", "shipped", "delivered"]},
        "total": {"type": "integer", "minimum": 0},
        "placedAt": {"type": "string"},
        "items": {"type": "array", "minItems": 1, "items": {
          "type": "object",
          "required": ["sku", "quantity", "price"],
          "properties": {
            "sku": {"type": "string"},
            "quantity": {"type": "integer", "minimum": 0},
            "price": {"type": "integer", "minimum": 0}}}}}}}}})");
}

std::vector<json::value> make_orders(std::size_t count) {
  std::vector<json::value> orders;
  orders.reserve(count);
  while (orders.size() < count) orders.push_back(make_order(orders.size()));
  return orders;
}

std::vector<std::vector<operation>> in_thousands(std::span<const json::value> orders) {
  std::vector<std::vector<operation>> transactions;
  for (const auto& order : orders) {
    if (transactions.empty() || transactions.back().size() == 1000) transactions.emplace_back();
    transactions.back().emplace_back(op::insert{"orders", order});
  }
  return transactions;
}

void apply_all(const store& db, std::span<const std::vector<operation>> transactions) {
  std::optional<future<receipt>> previous;
  for (const auto& operations : transactions)
    if (auto committing = std::exchange(previous, db.apply_async(operations))) committing->get();
  if (previous) previous->get();
}

store open_with(std::span<const json::value> orders, const options& settings) {
  auto db = store::open(order_model(), settings);
  for (; !orders.empty(); orders = orders.subspan(std::min<std::size_t>(1000, orders.size())))
    db.apply(in_thousands(orders.first(std::min<std::size_t>(1000, orders.size()))).front());
  return db;
}

void verify_holds(const store& db, std::span<const json::value> orders) {
  const auto stored = db.collection("orders");
  std::size_t count = 0;
  for (const auto& order : stored.all()) {
    const auto index = std::stoul(order.at("id").as_string().c_str() + 4);
    verify(index < orders.size() && order == orders[index], "each stored order is as written");
    ++count;
  }
  verify(count == orders.size(), "every order is stored");

  auto invalid = orders.front();
  invalid.at("total") = "not a number";
  try {
    stored.put(invalid);
    verify(false, "validation is on");
  } catch (const error& refusal) {
    verify(refusal.code() == errc::invalid_document, "validation is on");
  }
}

}  // namespace millrace::bench
