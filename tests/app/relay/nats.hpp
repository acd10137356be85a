#pragma once

#include <fmt/format.h>
#include <nats/nats.h>
#include <netinet/in.h>
#include <unistd.h>

#include "tests/app/cli/shop.hpp"

namespace millrace::test {

inline int free_port() {
  const int probe = socket(AF_INET, SOCK_STREAM, 0);
  sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  REQUIRE(bind(probe, reinterpret_cast<sockaddr*>(&address), size) == 0);
  getsockname(probe, reinterpret_cast<sockaddr*>(&address), &size);
  close(probe);
  return ntohs(address.sin_port);
}

/// A real server on loopback, which keeps its port and its files when it is started again.
struct nats_server {
  void start(const std::string& settings = "") {
    write_file(
        folder / "nats.conf",
        fmt::format("listen: 127.0.0.1:{}\njetstream {{ store_dir: data }}\n{}", port, settings));
    running.emplace(
        arguments{"sh", "-c", "PATH=$PATH:/usr/sbin exec nats-server -c nats.conf 2>&1"},
        folder.path());
    await("Server is ready");
  }

  void await(std::string_view words) {
    std::string log;
    while (log.find(words) == std::string::npos) {
      const auto line = running->read_line();
      if (!line) FAIL(log);
      log += *line + '\n';
    }
  }

  /// Makes NAME.pem, which is its own authority, and NAME.key.
  void certify(const std::string& name, const std::string& host) const {
    const auto made =
        process{{"openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
                 "-nodes", "-subj", "/CN=" + name, "-addext", "subjectAltName=DNS:" + host, "-out",
                 name + ".pem", "-keyout", name + ".key"},
                folder.path()}
            .finish();
    REQUIRE(made.status == 0);
  }

  std::string url() const { return fmt::format("nats://127.0.0.1:{}", port); }

  /// Calls JetStream's API, and returns its answer.
  json::value ask(const std::string& call, const std::string& body = "") const {
    natsConnection* connection = nullptr;
    natsMsg* answer = nullptr;
    REQUIRE(natsConnection_ConnectTo(&connection, url().c_str()) == NATS_OK);
    REQUIRE(natsConnection_RequestString(&answer, connection, ("$JS.API." + call).c_str(),
                                         body.c_str(), 20'000) == NATS_OK);
    auto parsed = parse_json(natsMsg_GetData(answer));
    natsMsg_Destroy(answer);
    natsConnection_Destroy(connection);
    INFO(to_json(parsed));
    REQUIRE_FALSE(parsed.as_object().contains("error"));
    return parsed;
  }

  temp_dir folder;
  int port = free_port();
  std::optional<process> running;
};

/// Runs the program on a configuration of the test's own.
struct site : shop {
  explicit site(json::object settings) { reconfigure(std::move(settings)); }

  void reconfigure(json::object settings) const {
    settings["database"] = "shop.db";
    write_file(folder / "millrace.json", to_json(settings));
  }

  void drain() const { ok({"work", "--drain"}); }
};

}  // namespace millrace::test
