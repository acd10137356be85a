// The real server, over real connections on loopback.
#include <csignal>
#include <fstream>

#include <arpa/inet.h>
#include <fmt/format.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench/child.hpp"
#include "bench/orders.hpp"

namespace millrace::bench {
namespace {

namespace fs = std::filesystem;

double seconds_since(clock::time_point start) {
  return std::chrono::duration<double>{clock::now() - start}.count();
}

// `millrace serve`, from beside this program.
std::vector<std::string> serve_command(const options& settings, bool capture) {
  const auto config = settings.path.parent_path() / "millrace.json";
  std::ofstream{config} << to_json(
      json::object{{"model", order_model()},
                   {"database", settings.path.string()},
                   {"capture", capture},
                   {"durability", settings.durability == durability::full ? "full" : "normal"}});
  setenv("MILLRACE_TOKEN", "bench", 1);
  return {fs::read_symlink("/proc/self/exe").replace_filename("millrace"),
          "-c",
          config,
          "serve",
          "--listen",
          "127.0.0.1:0"};
}

class server : child {
public:
  server(const options& settings, bool capture)
      : child{serve_command(settings, capture), "listening"} {}

  int connect() const {
    const int client = socket(AF_INET, SOCK_STREAM, 0);
    const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    verify(::connect(client, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0,
           "a client can connect");
    return client;
  }

  /// Stops it, and returns its peak memory in MB.
  std::size_t stop() const {
    std::ifstream status{fmt::format("/proc/{}/status", id)};
    std::size_t kib = 0;
    for (std::string word; status >> word && word != "VmHWM:";) continue;
    status >> kib;
    kill(id, SIGTERM);
    int ending = 1;
    waitpid(id, &ending, 0);
    verify(ending == 0, "the server drains");
    return kib / 1024;
  }
};

std::string post(std::string_view path, const json::value& body) {
  const auto text = to_json(body);
  return fmt::format(
      "POST {} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer bench\r\n"
      "Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{}",
      path, text.size(), text);
}

std::vector<std::string> put_requests(std::span<const json::value> orders) {
  std::vector<std::string> requests;
  for (const auto& order : orders)
    requests.push_back(
        post("/v1/transactions", json::object{{"op", "put"}, {"in", "orders"}, {"doc", order}}));
  return requests;
}

void send_all(int client, std::string_view text) {
  verify(write(client, text.data(), text.size()) == std::ssize(text), "a request is sent");
}

// Any number of connections on one thread. Each hands what it has read so far to its reader.
class clients {
public:
  using reader = std::function<void(int client, std::string& unread)>;

  void add(int client, reader on_read) {
    if (std::ssize(all_) <= client) all_.resize(client + 1);
    all_[client].first = std::move(on_read);
    epoll_event wanted{EPOLLIN, {.fd = client}};
    epoll_ctl(poller_, EPOLL_CTL_ADD, client, &wanted);
  }

  void run_until(const std::function<bool()>& done) {
    std::array<epoll_event, 256> ready{};
    std::vector<char> bytes(1 << 16);
    while (!done()) {
      const auto count = epoll_wait(poller_, ready.data(), ready.size(), 20'000);
      verify(count > 0, "the server answers");
      for (const auto& event : std::span{ready}.first(count)) {
        const int client = event.data.fd;
        const auto size = read(client, bytes.data(), bytes.size());
        verify(size > 0, "a connection stays open");
        auto& [on_read, unread] = all_[client];
        on_read(client, unread.append(bytes.data(), size));
      }
    }
  }

private:
  int poller_ = epoll_create1(0);
  std::vector<std::pair<reader, std::string>> all_;
};

// Sends every request over 64 connections, each awaiting one answer before its next request.
void send_from_64(const server& target, clients& loop, std::span<const std::string> requests) {
  std::size_t sent = 0;
  std::size_t answered = 0;
  while (sent < 64) {
    const int caller = target.connect();
    loop.add(caller, [&](int client, std::string& unread) {
      if (!unread.ends_with("}\n")) return;
      verify(unread.starts_with("HTTP/1.1 200"), "a write is acknowledged");
      unread.clear();
      ++answered;
      if (sent < requests.size()) send_all(client, requests[sent++]);
    });
    send_all(caller, requests[sent++]);
  }
  loop.run_until([&] { return answered == requests.size(); });
}

json::object http_writes(const options& settings) {
  const auto orders = make_orders(30'000);
  const auto requests = put_requests(orders);
  const server target{settings, false};
  clients loop;
  const auto start = clock::now();
  send_from_64(target, loop, requests);
  const auto per_second = static_cast<double>(orders.size()) / seconds_since(start);
  const auto peak = target.stop();
  verify_holds(store::open(order_model(), settings), orders);

  // The same writes in this process, as put_concurrent makes them.
  const auto db = store::open(order_model(), {.path = settings.path.parent_path() / "direct.db"});
  const auto stored = db.collection("orders").async();
  const auto direct = time_callers({orders.size()}, [&](auto i) { return stored.put(orders[i]); });
  return {{"n", orders.size()},
          {"ops_per_s", per_second},
          {"of_put_concurrent", per_second / direct.at("ops_per_s").as_double()},
          {"server_rss_mb", peak}};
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

  const server target{settings, true};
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
  // It asks for every write, and reads nothing.
  if (with_stalled)
    send_all(target.connect(), watch_request("select * from orders order by id desc limit 1000"));

  start = clock::now();
  send_from_64(target, loop, requests);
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

}  // namespace
}  // namespace millrace::bench
