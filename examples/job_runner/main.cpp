// Each new order triggers a job, which fans out to price its items and fans in to write an invoice.
#include <iostream>

#include <millrace/millrace.hpp>

using namespace millrace;
using namespace std::chrono_literals;

struct item {
  std::string name;
  int quantity = 0;
};
BOOST_DESCRIBE_STRUCT(item, (), (name, quantity))

int main() {
  const auto model = parse_json(R"({"$model": "0.1", "collections": {
      "orders": {"key": "/id", "schema": {}}, "invoices": {"key": "/id", "schema": {}}}})");
  options settings;  // In memory. With a path, the jobs outlive the process.
  settings.jobs["plan"].on = {.from = {"orders"}, .events = {"INSERT"}};
  settings.jobs["price"].rules = {.backoff = {10ms, 1s}, .rate = {{100, 1s}}};
  const auto db = store::open(model, settings);
  const auto jobs = db.jobs();

  const auto planner = jobs.work("plan", [](job& current) {
    const auto& order = current.payload().at("newImage");
    op::enqueue invoice{.kind = "invoice", .payload = order.at("id")};
    for (const auto& line : order.at("items").as_array()) invoice.needs.push_back({"price", line});
    current.stage(invoice);
  });

  const auto look_up_price = [](job& current, const item& line) {
    if (current.attempt() == 1) throw std::runtime_error{"the supplier is busy"};
    return line.quantity * (line.name == "tea" ? 4 : 10);
  };
  const auto pricer = jobs.work<item>("price", look_up_price, {.concurrency = 4});

  const auto biller = jobs.work("invoice", [&](job& current) {
    std::int64_t total = 0;
    const auto parents = jobs.get(current.id()).parents;
    for (const auto parent : parents) total += jobs.get(parent).result.as_int64();
    // This commits with the job's completion, so there is exactly one invoice.
    current.stage(op::insert{"invoices", {{"id", current.payload()}, {"total", total}}});
  });

  db.collection("orders").insert(parse_json(R"({"id": "o1", "items": [
      {"name": "tea", "quantity": 3}, {"name": "cake", "quantity": 3}]})"));
  jobs.drain({"plan", "price", "invoice"});
  std::cout << to_json(db.collection("invoices").all().to_array()) << '\n';
}
