#include <deque>

#include "tests/app/relay/nats.hpp"

namespace millrace::test {
namespace {

using Catch::Contains;

std::string put(std::string_view id, int total, std::size_t padding = 0) {
  const json::object doc{{"id", id}, {"customer", std::string(padding, 'x')}, {"total", total}};
  return to_json(json::object{{"op", "put"}, {"in", "orders"}, {"doc", doc}}) + '\n';
}

struct pair_of_stores {
  json::object with(json::object section, const json::object& more) const {
    section.insert({{"url", nats.url()}, {"stream", "shop"}, {"from", "orders"}});
    for (const auto& member : more) section[member.key()] = member.value();
    return section;
  }
  json::object relaying(const json::object& more = {}) const {
    return {{"model", "model.json"}, {"relay", with({{"source", "east"}}, more)}};
  }
  json::object following(const json::object& more = {}) const {
    return json::object{{"follow", with({}, more)}, {"capture", true}};
  }

  void require_mirrored() const {
    east.drain();
    hub.drain();
    const arguments all{"query", "select * from orders order by id"};
    REQUIRE(hub.ok(all) == east.ok(all));
  }

  nats_server nats;
  site east{relaying()};
  site hub{following()};
};

// Runs `work`, and waits until it warns of `matter`.
void await_warning(const site& where, std::string_view matter, const arguments& environment = {}) {
  auto command = environment;
  command.insert(command.begin(), "env");
  command.insert(command.end(), {"sh", "-c", "exec \"$0\" work 2>&1", program});
  process work{command, where.folder.path()};
  CHECK_THAT(work.read_line().value(), Contains(std::string{matter}, Catch::CaseSensitive::No));
}

TEST_CASE_METHOD(pair_of_stores,
                 "a follower needs no model, and takes a commit larger than a message") {
  nats.start("max_payload: 8192");
  east.ok({"apply"}, put("first", 1));
  require_mirrored();
  east.ok({"apply"}, "[" + put("a", 2, 100'000).replace(put("a", 2, 100'000).size() - 1, 1, ",") +
                         R"({"op": "delete", "in": "orders", "key": "first"}])" + "\n");
  require_mirrored();
  CHECK(hub.ok({"get", "orders", "east/a"}).at_pointer("/0/total") == 2);
  CHECK_THAT(hub.fails({"delete", "orders", "true"}), Contains("is a mirror"));
  CHECK(east.ok({"consumers"}).at_pointer("/0/lag") == 0);
  hub.ok({"drop", "source", "east"});
  CHECK(hub.ok({"export", "orders"}) == json::array{});
}

TEST_CASE_METHOD(pair_of_stores, "writes go on while NATS is down, and arrive once") {
  east.ok({"apply"}, put("a", 1));
  await_warning(east, "MR2019");
  CHECK(east.ok({"consumers"}).at_pointer("/0/lag") == 1);
  const auto relay = east.start({"work"});
  nats.start();
  require_mirrored();
  const auto follower = hub.start({"work"});
  auto seen = hub.start({"changes", "--follow"});
  seen.read_line();
  nats.running->kill(SIGTERM);
  nats.running->wait();
  east.ok({"apply"}, put("a", 2) + put("a", 3));
  nats.start();
  for (const int total : {2, 3})
    CHECK(parse_json(seen.read_line().value()).at_pointer("/newImage/total") == total);
  CHECK(hub.ok({"changes"}).as_array().size() == 3);
}

TEST_CASE_METHOD(pair_of_stores, "a stream that loses messages is repaired by a snapshot") {
  nats.start();
  east.ok({"apply"}, put("a", 1) + put("b", 1));
  require_mirrored();
  east.ok({"delete", "orders", "true", "--limit", "1"});
  east.drain();
  SECTION("it has expired what the follower had yet to read") {
    east.ok({"apply"}, put("c", 1));
    east.drain();
    nats.ask("STREAM.PURGE.shop", R"({"keep": 1})");
    const auto relay = east.start({"work"});
    hub.drain();
    CHECK(hub.ok({"export", "orders"}) == east.ok({"export", "orders"}));
  }
  SECTION("it has been deleted") {
    nats.ask("STREAM.DELETE.shop");
  }
  SECTION("the follower has been migrated") {
    auto settings = following();
    settings["migrations"] = R"({"spoil": [{"in": "orders", "set": {"total": 99}}]})"_json;
    hub.reconfigure(settings);
    hub.ok({"migrate"});
    const auto relay = east.start({"work"});
    hub.drain();
  }
  SECTION("the source has been restored") {
    east.ok({"backup", "copy.db"});
    east.ok({"apply"}, put("lost", 1));
    require_mirrored();
    for (const auto* file : {"shop.db", "shop.db-wal", "shop.db-shm"}) remove(east.folder / file);
    east.ok({"restore", "copy.db"});
    east.ok({"apply"}, put("new", 1) + put("newer", 1));
  }
  require_mirrored();
}

TEST_CASE_METHOD(pair_of_stores, "of two stores with one source's name, the earlier stops") {
  nats.start();
  auto relay = east.start({"work"});
  const auto follower = hub.start({"work"});
  auto seen = hub.start({"changes", "--follow"});
  east.ok({"apply"}, put("a", 1));
  seen.read_line();
  const site twin{relaying()};
  twin.drain();
  east.ok({"apply"}, put("b", 1));
  CHECK_THAT(relay.wait().err, Contains("MR2010") && Contains("another store"));
}

TEST_CASE_METHOD(pair_of_stores,
                 "it checks the server's certificate, and presents its own and a password") {
  const auto in_folder = [&](const char* name) { return (nats.folder / name).string(); };
  const bool is_ours = GENERATE(true, false);
  nats.certify("server", is_ours ? "localhost" : "elsewhere.invalid");
  nats.certify("client", "client.invalid");
  nats.start(
      "tls { cert_file: server.pem, key_file: server.key, ca_file: client.pem, verify: true }\n"
      "authorization { user: shop, password: hunter2 }");
  json::object secure{{"url", fmt::format("tls://localhost:{}", nats.port)},
                      {"user", "shop"},
                      {"passwordEnv", "NATS_PASSWORD"},
                      {"certificateFile", in_folder("client.pem")},
                      {"keyFile", in_folder("client.key")}};
  east.reconfigure(relaying(secure));
  CHECK_THAT(east.fails({"work"}), Contains("NATS_PASSWORD"));
  await_warning(east, "certificate", {"NATS_PASSWORD=hunter2"});

  secure["caFile"] = in_folder("server.pem");
  east.reconfigure(relaying(secure));
  if (!is_ours) return await_warning(east, "mismatch", {"NATS_PASSWORD=hunter2"});
  await_warning(east, "authorization", {"NATS_PASSWORD=wrong"});
  hub.reconfigure(following(secure));
  east.ok({"apply"}, put("a", 1));
  for (const auto* one : {&east, &hub})
    CHECK(process{{"env", "NATS_PASSWORD=hunter2", program, "work", "--drain"}, one->folder.path()}
              .finish()
              .status == 0);
  CHECK(hub.ok({"export", "orders"}) == east.ok({"export", "orders"}));
}

TEST_CASE_METHOD(pair_of_stores, "caFile takes the place of the system's authorities") {
  nats.certify("public", "localhost");
  nats.certify("ours", "localhost");
  nats.start("tls { cert_file: public.pem, key_file: public.key }");
  const auto system = "SSL_CERT_FILE=" + (nats.folder / "public.pem").string();
  json::object secure{{"url", fmt::format("tls://localhost:{}", nats.port)}};
  east.reconfigure(relaying(secure));
  CHECK(process{{"env", system, program, "work", "--drain"}, east.folder.path()}.finish().status ==
        0);

  secure["caFile"] = (nats.folder / "ours.pem").string();
  east.reconfigure(relaying(secure));
  hub.reconfigure(following(secure));
  for (const auto* one : {&east, &hub}) await_warning(*one, "certificate", {system});
}

TEST_CASE_METHOD(pair_of_stores, "a server that stalls in the TLS handshake is given up on") {
  const int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const sockaddr_in address{AF_INET, htons(nats.port), {htonl(INADDR_LOOPBACK)}};
  REQUIRE(bind(listener, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0);
  REQUIRE(listen(listener, 8) == 0);
  const bool is_relay = GENERATE(true, false);
  east.reconfigure(relaying({{"tls", true}}));  // The follower waits to be asked for it.
  process work{{"sh", "-c", "exec \"$0\" work 2>&1", program},
               (is_relay ? east : hub).folder.path()};

  const int client = accept(listener, nullptr, nullptr);
  constexpr std::string_view greeting = "INFO {\"tls_required\":true}\r\n";
  REQUIRE(write(client, greeting.data(), greeting.size()) == std::ssize(greeting));
  CHECK_THAT(work.read_line().value(), Contains("handshake") && Contains("timeout"));
  close(listener);
  work.kill(SIGTERM);
  CHECK(work.wait().status == 0);
  close(client);
}

TEST_CASE_METHOD(pair_of_stores, "a limit that holds the relay up is named") {
  using row = std::pair<std::string, std::string>;
  const auto [limit, words] = GENERATE(values<row>({
      {R"("max_bytes": 4096)", "max_bytes 4096"},
      {R"("max_bytes": 30000, "max_msg_size": 8192)", "max_bytes 30000"},
      {R"("max_msgs": 1, "max_msg_size": 8192, "discard": "new")", "max_msgs 1"},
      {R"("max_msgs_per_subject": 2, "max_msg_size": 8192)", "max_msgs_per_subject 2"},
      {R"("max_msg_size": 600)", "max_msg_size"},
  }));
  nats.start();
  nats.ask("STREAM.CREATE.shop",
           R"({"name": "shop", "subjects": ["millrace.shop.>"], )" + limit + "}");
  east.ok({"apply"}, put("a", 1, 100'000));
  await_warning(east, words);
}

TEST_CASE_METHOD(pair_of_stores, "a subject that the account may not use is named") {
  nats.start(R"(authorization { users: [{ user: shop, password: secret,
    permissions: { publish: { deny: "millrace.>" } } }] })");
  east.reconfigure(relaying({{"user", "shop"}, {"passwordEnv", "NATS_PASSWORD"}}));
  await_warning(east, "permissions violation", {"NATS_PASSWORD=secret"});
}

TEST_CASE_METHOD(pair_of_stores, "settings that cannot work are refused by name") {
  east.reconfigure(relaying({{"source", "east.1"}, {"tls", false}}));
  CHECK_THAT(east.fails({"work"}), Contains("/relay/source"));
  east.reconfigure(relaying({{"from", "ordrs"}, {"tls", false}}));
  CHECK_THAT(east.fails({"work"}), Contains("did you mean \"orders\""));
  auto loop = relaying();
  loop["follow"] = with({}, {});
  east.reconfigure(loop);
  CHECK_THAT(east.fails({"work"}), Contains("relayed back"));

  nats.start();
  nats.ask("STREAM.CREATE.shop", R"({"name": "shop", "subjects": ["other"]})");
  CHECK_THAT(hub.fails({"work", "--drain"}), Contains("millrace.shop.>"));
}

// Each flight is inserted, and later some are delayed or cancelled. `round` is from 0 to 3.
std::string operations_for(const json::array& flights, std::size_t round,
                           std::optional<std::size_t> writer) {
  std::string lines;
  const auto add = [&](std::size_t id, json::object operation) {
    operation["in"] = "flights";
    operation["key"] = id;
    if (id % 3 == writer.value_or(id % 3)) lines += to_json(operation) + '\n';
  };
  const auto quarter = flights.size() / 4;
  for (auto id = round * quarter; id < (round + 1) * quarter; ++id) {
    add(id, {{"op", "put"}, {"doc", flights[id]}});
    if (id % 5 == 0) add(id, {{"op", "increment"}, {"path", "/delay"}, {"by", 30}});
    if (id % 7 == 0) add(id / 2, {{"op", "delete"}});
  }
  return lines;
}

TEST_CASE(
    "a hub's view equals a single store's, though the leader, a relay and the hub are killed") {
  const auto file = shared_path("data/flights-20k.json");
  if (!file) return;
  const auto flights = parse_json(read_file(*file)).as_array();
  std::array<nats_server, 3> nodes;
  const std::array routes{free_port(), free_port(), free_port()};
  json::array urls;
  for (std::size_t i = 0; i < 3; ++i) {
    nodes[i].start(
        fmt::format("server_name: \"{}\"\ncluster {{ name: test, listen: 127.0.0.1:{}, "
                    "routes: [\"nats://127.0.0.1:{}\", \"nats://127.0.0.1:{}\"] }}",
                    i, routes[i], routes[(i + 1) % 3], routes[(i + 2) % 3]));
    urls.emplace_back(nodes[i].url());
  }

  auto settings =
      R"({"views": {"by_origin": {"sql": "select origin, count(*) as flights, sum(delay) as minutes, max(delay) as worst from flights group by origin"}}})"_json
          .as_object();
  settings["model"] = MILLRACE_SOURCE_DIR "/examples/flights/model.json";
  const site single{settings};
  json::object stream{{"url", urls}, {"stream", "flights"}, {"from", {"by_origin", "flights"}}};
  auto hub_settings = R"({"views": {
    "of_views": {"sql": "select origin, sum(flights) as flights, sum(minutes) as minutes, max(worst) as worst from by_origin group by origin"}}})"_json
                          .as_object();
  hub_settings["views"].as_object()["of_rows"] = settings.at("views").at("by_origin");
  hub_settings["follow"] = stream;
  const site hub{hub_settings};
  std::deque<site> writers;
  std::array<std::optional<process>, 4> workers;
  const auto restart = [&](std::size_t i) {
    workers[i].emplace(arguments{program, "work"}, (i < 3 ? writers[i] : hub).folder.path());
  };
  for (std::size_t i = 0; i < 3; ++i) {
    stream["source"] = fmt::format("writer{}", i);
    settings["relay"] = stream;
    writers.emplace_back(settings).drain();
    restart(i);
  }
  restart(3);

  for (std::size_t round = 0; round < 4; ++round) {
    single.ok({"apply"}, operations_for(flights, round, std::nullopt));
    for (std::size_t i = 0; i < 3; ++i) {
      writers[i].ok({"apply"}, operations_for(flights, round, i));
      if (i == 1 && round == 0) restart(1);
      if (i == 1 && round != 2) restart(3);
      if (i == 1 && round == 2) {
        const auto info = nodes[0].ask("STREAM.INFO.flights");
        CHECK(info.at_pointer("/config/num_replicas") == 3);
        nodes.at(std::stoul(info.at_pointer("/cluster/leader").as_string().c_str()))
            .running.reset();
      }
    }
  }
  for (const auto& writer : writers) writer.drain();
  hub.drain();
  const auto expected = single.ok({"view", "by_origin"});
  CHECK(expected.as_array().size() > 200);
  CHECK(hub.ok({"view", "of_views"}) == expected);
  CHECK(hub.ok({"view", "of_rows"}) == expected);
  // No snapshot was needed, and nothing was applied twice.
  const arguments changes{"changes", "--from", "flights"};
  CHECK(hub.ok(changes).as_array().size() == single.ok(changes).as_array().size());
  hub.ok({"check"});
}

}  // namespace
}  // namespace millrace::test
