// Writes and event streams through the server, and what it costs when idle.
#include <sys/resource.h>

#include "bench/http_client.hpp"
#include "bench/orders.hpp"

namespace millrace::bench {
namespace {

std::vector<std::string> put_requests(std::span<const json::value> orders) {
  std::vector<std::string> requests;
  for (const auto& order : orders)
    requests.push_back(
        post("/v1/transactions", json::object{{"op", "put"}, {"in", "orders"}, {"doc", order}}));
  return requests;
}

json::object http_writes(const options& settings) {
  const auto orders = make_orders(30'000);
  const auto requests = put_requests(orders);
  const server target{write_config(settings, {{"model", order_model()}, {"capture", false}})};
  clients loop;
  const auto start = clock::now();
  send_from_64(target, loop, requests.size(), [&](auto i) { return requests[i]; });
  const auto per_second = static_cast<double>(orders.size()) / seconds_since(start);
  const auto peak = target.stop();
  verify_holds(store::open(order_model(), settings), orders);

  return {{"n", orders.size()}, {"ops_per_s", per_second}, {"server_rss_mb", peak}};
}

const cell http_put{"http_put", "full", http_writes};

// One client's copy of a live query's rows.
struct subscriber {
  json::array rows;
  bool started = false;

  void read(std::string& unread) {
    for (auto end = unread.find("\n\n"); end != std::string::npos; end = unread.find("\n\n")) {
      if (const auto data = unread.find("data: "); data < end)
        apply(parse_json(std::string_view{unread}.substr(data + 6, end - data - 6)).as_object());
      unread.erase(0, end + 2);
    }
  }

  void apply(const json::object& event) {
    const bool is_snapshot = event.contains("rows");
    live_update update;
    (is_snapshot ? update.rows : update.patch) =
        std::make_shared<const json::array>(event.at(is_snapshot ? "rows" : "patch").as_array());
    update.apply_to(rows);
    started = true;
  }
};

std::string watch_request(std::string_view sql, const json::object& variables = {}) {
  return post("/v1/live", json::object{{"a", json::object{{"sql", sql}, {"vars", variables}}}});
}

// Each subscriber follows one customer's latest orders, and each write is some customer's newest.
json::object subscribers(const options& settings, bool with_stalled) {
  constexpr std::size_t count = 10'000;
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  verify(setrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_max > count + 1000,
         "11,000 files may be open");
  auto orders = make_orders(5 * count);
  for (std::size_t i = 0; i < orders.size(); ++i)
    orders[i].at("customerId") = customer_id(i % count);
  open_with(std::span{orders}.first(2 * count), settings);
  const auto requests = put_requests(std::span{orders}.subspan(2 * count));

  const server target{write_config(settings, json::object{{"model", order_model()}})};
  clients loop;
  std::vector<subscriber> all(count);
  std::size_t started = 0;
  std::size_t current = 0;
  auto start = clock::now();
  for (std::size_t i = 0; i < count; ++i) {
    const int client = target.connect();
    loop.add(client, [&, i](int, std::string& unread) {
      auto& one = all[i];
      const auto is_current = [&] {
        return one.rows.size() == 5 && one.rows[0].at("id") == orders[4 * count + i].at("id");
      };
      started -= one.started ? 1 : 0;
      current -= is_current() ? 1 : 0;
      one.read(unread);
      started += one.started ? 1 : 0;
      current += is_current() ? 1 : 0;
    });
    send_all(client, watch_request("select id, total from orders where customerId = :me "
                                   "order by id desc limit 10",
                                   {{"me", customer_id(i)}}));
    loop.run_until([&] { return started + 256 > i; });
  }
  loop.run_until([&] { return started == count; });
  const auto connecting = seconds_since(start);
  // A stalled client, which subscribes to every write and reads nothing.
  if (with_stalled)
    send_all(target.connect(), watch_request("select * from orders order by id desc limit 1000"));

  start = clock::now();
  send_from_64(target, loop, requests.size(), [&](auto i) { return requests[i]; });
  loop.run_until([&] { return current == count; });
  const auto per_second = static_cast<double>(requests.size()) / seconds_since(start);
  return {{"n", requests.size()},
          {"ops_per_s", per_second},
          {"connect_ms", connecting * 1000},
          {"server_rss_mb", target.stop()}};
}

const cell events{"http_live", "N=10000",
                  [](const auto& settings) { return subscribers(settings, false); }};
const cell events_stalled{"http_live", "N=10000, one stalled",
                          [](const auto& settings) { return subscribers(settings, true); }};

json::object cost_of_idling(const child& program) {
  clockid_t used{};
  clock_getcpuclockid(program.id, &used);
  const auto cpu_seconds = [&] {
    timespec time{};
    clock_gettime(used, &time);
    return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
  };
  const auto in_mb = [&](const char* label) {
    return static_cast<double>(status_figure(program.id, label)) / 1024;
  };
  sleep(1);
  const auto before = cpu_seconds();
  const auto start = clock::now();
  sleep(5);
  json::object figures{{"percent_of_core", 100 * (cpu_seconds() - before) / seconds_since(start)},
                       {"private_rss_mb", in_mb("RssAnon:")},
                       {"program_rss_mb", in_mb("VmHWM:")}};
  kill(program.id, SIGTERM);
  program.wait();
  return figures;
}

std::filesystem::path with_a_view(const options& settings) {
  const auto views = parse_json(R"({"n": {"sql": "select count(*) from orders"}})");
  return write_config(settings, {{"model", order_model()}, {"views", views}});
}

const cell idle_store{"idle", "store", [](const options& settings) {
                        return cost_of_idling(child{program_with(with_a_view(settings), {"work"})});
                      }};

const cell idle_server{"idle", "server", [](const options& settings) {
                         const server target{with_a_view(settings)};
                         send_all(target.connect(), watch_request("select count(*) from orders"));
                         return cost_of_idling(target);
                       }};

}  // namespace
}  // namespace millrace::bench
