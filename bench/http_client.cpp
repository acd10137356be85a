#include "bench/http_client.hpp"

#include <fstream>

#include <arpa/inet.h>
#include <fmt/format.h>
#include <sys/epoll.h>
#include <sys/wait.h>

#include "config/config.hpp"

namespace millrace::bench {

std::filesystem::path write_config(const options& settings, json::object members) {
  auto config = settings.path.parent_path() / "millrace.json";
  members["database"] = settings.path.string();
  members["durability"] = settings.durability == durability::full ? "full" : "normal";
  std::ofstream{config} << to_json(members);
  return config;
}

store open_config(const std::filesystem::path& file) {
  const auto settings = load_config(file);
  return store::open(settings.model, settings.store);
}

std::vector<std::string> program_with(const std::filesystem::path& config,
                                      std::vector<std::string> words) {
  setenv("MILLRACE_TOKEN", "bench", 1);
  words.insert(
      words.begin(),
      {std::filesystem::read_symlink("/proc/self/exe").replace_filename("millrace"), "-c", config});
  return words;
}

server::server(const std::filesystem::path& config)
    : child{program_with(config, {"serve", "--listen", "127.0.0.1:0"})} {
  await_port("listening");
}

int server::connect() const {
  const int client = socket(AF_INET, SOCK_STREAM, 0);
  const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  verify(::connect(client, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0,
         "a client can connect");
  return client;
}

std::size_t server::stop() const {
  const auto peak = status_figure(id, "VmHWM:") / 1024;
  kill(id, SIGTERM);
  wait();
  return peak;
}

std::string get(std::string_view path) {
  return fmt::format("GET {} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer bench\r\n\r\n",
                     path);
}

std::string post(std::string_view path, const json::value& body) {
  const auto text = to_json(body);
  return fmt::format(
      "POST {} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer bench\r\n"
      "Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{}",
      path, text.size(), text);
}

void send_all(int client, std::string_view text) {
  verify(write(client, text.data(), text.size()) == std::ssize(text), "a request is sent");
}

clients::clients() : poller_{epoll_create1(0)} {}

void clients::add(int client, reader on_read) {
  if (std::ssize(all_) <= client) all_.resize(client + 1);
  all_[client].first = std::move(on_read);
  epoll_event wanted{EPOLLIN, {.fd = client}};
  epoll_ctl(poller_, EPOLL_CTL_ADD, client, &wanted);
}

void clients::run_until(const std::function<bool()>& done) {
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

void send_from_64(const server& target, clients& loop, std::size_t count,
                  const std::function<std::string(std::size_t)>& request, int status) {
  const auto expected = "HTTP/1.1 " + std::to_string(status);
  std::size_t sent = 0;
  std::size_t answered = 0;
  while (sent < 64) {
    const int caller = target.connect();
    loop.add(caller, [&](int client, std::string& unread) {
      if (!unread.ends_with("}\n")) return;
      verify(unread.starts_with(expected), "a request succeeds");
      unread.clear();
      ++answered;
      if (sent < count) send_all(client, request(sent++));
    });
    send_all(caller, request(sent++));
  }
  loop.run_until([&] { return answered == count; });
}

}  // namespace millrace::bench
