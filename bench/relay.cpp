// A relay and a follower, through a real NATS server on loopback.
#include <cstdlib>
#include <fstream>
#include <semaphore>
#include <thread>

#include <fmt/format.h>

#include "app/relay/link.hpp"
#include "bench/child.hpp"
#include "bench/orders.hpp"

namespace millrace::bench {
namespace {

using namespace std::chrono_literals;

std::vector<std::string> nats_command(const std::filesystem::path& folder) {
  setenv("PATH", fmt::format("{}:/usr/sbin", std::getenv("PATH")).c_str(), 1);
  return {"nats-server", "--jetstream", "--addr",      "127.0.0.1",
          "--port",      "-1",          "--store_dir", folder};
}

// A store with its relay or its follower.
struct node {
  node(const std::filesystem::path& folder, const std::string& role, std::uint16_t port)
      : settings{configure(folder / (role + ".json"), role, port)},
        db{store::open(settings.model, settings.store)},
        link{(settings.relay ? relay::make_relay : relay::make_follower)(db, settings,
                                                                         [](auto) {})} {
    link->drain({});
  }

  static config configure(const std::filesystem::path& file, const std::string& role,
                          std::uint16_t port) {
    json::object section{
        {"url", fmt::format("nats://127.0.0.1:{}", port)}, {"stream", "bench"}, {"from", "orders"}};
    if (role == "relay") section["source"] = "shop";
    std::ofstream{file} << to_json(
        json::object{{"model", order_model()}, {"database", role + ".db"}, {role, section}});
    return load_config(file);
  }

  std::jthread run() const {
    return std::jthread{[this](const std::stop_token& stop) { link->run(stop); }};
  }

  json::object time_drain(std::size_t count) const {
    const auto start = clock::now();
    link->drain({});
    return rate_since(start, count);
  }

  config settings;
  store db;
  std::unique_ptr<relay::link> link;
};

struct topology {
  explicit topology(const options& settings) : folder{settings.path.parent_path()} {}

  json::object write_all() const {
    const auto stored = source.db.collection("orders").async();
    return time_callers({orders.size(), 1min}, [&](auto i) { return stored.put(orders[i]); });
  }

  void verify_mirrored() const {
    source.link->drain({});
    hub.link->drain({});
    const auto* totals = "select count(*), sum(total) from orders";
    verify(hub.db.query(totals).next() == source.db.query(totals).next(),
           "the hub has every order");
  }

  std::filesystem::path folder;
  std::vector<json::value> orders = make_orders(stored_orders);
  child server{nats_command(folder)};
  node source{folder, "relay", server.await_port("client connections")};
  node hub{folder, "follow", server.port};
};

// Times the relay, and then the follower, on the backlog that 64 callers leave.
json::object backlog(const options& settings, bool of_follower) {
  const topology all{settings};
  all.write_all();
  auto figures = all.source.time_drain(all.orders.size());
  if (of_follower) figures = all.hub.time_drain(all.orders.size());
  all.verify_mirrored();
  return figures;
}

const cell relaying{"relay", "full", [](const auto& settings) { return backlog(settings, false); }};
const cell following{"follow", "full",
                     [](const auto& settings) { return backlog(settings, true); }};

// The callers' own rate with the relay running, and how many changes it is behind at their end.
json::object relayed_writes(const options& settings) {
  const topology all{settings};
  auto running = all.source.run();
  auto figures = all.write_all();
  running.request_stop();
  running.join();
  figures["behind"] = all.source.db.consumer(relay_consumer).status().lag;
  all.verify_mirrored();
  return figures;
}

const cell relayed{"relay_writes", "full", relayed_writes};

// From the start of a write until a subscriber at the hub has it, so with both durable commits.
json::object lag(const options& settings) {
  const topology all{settings};
  std::binary_semaphore arrived{0};
  const auto listening = all.hub.db.subscribe([&](auto) { arrived.release(); });
  const std::array running{all.source.run(), all.hub.run()};
  const auto stored = all.source.db.collection("orders");
  return time_loop({all.orders.size()}, [&](auto i) {
    stored.put(all.orders[i]);
    verify(arrived.try_acquire_for(10s), "a write reaches the hub");
  });
}

const cell lagging{"relay_lag", "full", lag};

}  // namespace
}  // namespace millrace::bench
