#include <random>

#include "tests/support/shop.hpp"

namespace millrace::test {
namespace {

using namespace std::chrono_literals;
using Catch::Contains;

constexpr auto by_code = "select code, sum(total) as total from orders group by code";

// A store and its parcels, which go into a list that stands for the stream.
struct partition {
  partition(std::string source, std::vector<std::string>& stream)
      : name{std::move(source)}, stream{stream} {
    settings.path = folder / "store.db";
    settings.views["sums"] = {.query = by_code};
    settings.consumers["out"] = {.from = {"orders", "sums"}, .shard_count = 1};
    open();
  }

  void open() {
    out.reset();
    db.reset();
    db = store::open(shop_model(), settings);
    out.emplace(*db, "out", name);
    out->resume(last);
  }

  // Returns how many parcels it sent.
  std::size_t send(std::size_t most = SIZE_MAX) {
    db->catch_up();
    std::size_t count = 0;
    for (std::optional<std::string> next; count < most && (next = out->next(1024, 0ms)); ++count) {
      CHECK(next->size() <= 1024);
      stream.push_back(last.emplace(*next));
    }
    out->acknowledge();
    return count;
  }

  collection orders() const { return db->collection("orders"); }

  std::string name;
  std::vector<std::string>& stream;
  temp_dir folder;
  options settings;
  std::optional<store> db;
  std::optional<outbox> out;
  std::optional<std::string> last;
};

struct network {
  std::vector<std::string> receive(std::size_t most = SIZE_MAX) {
    inbox in{hub, sources};
    auto next = in.resume(stream_name, first, stream.size());
    for (; next < stream.size() && most-- > 0; ++next)
      if (!stream[next].empty())
        in.add(next + 1, stream[next].find("\"source\":\"east") < 20 ? "east" : "west",
               stream[next]);
    return in.commit();
  }

  json::value mirrored(
      const char* query = "select id, total from orders order by id, total") const {
    return hub.query(query).to_array();
  }

  std::vector<std::string> stream;
  std::string stream_name = "first";
  std::uint64_t first = 1;
  std::vector<std::string> sources;
  partition east{"east", stream};
  partition west{"west", stream};
  store hub = store::open(
      R"({"$model": "0.1", "collections": {
      "orders": {"schema": {"properties": {"id": {}, "total": {"maximum": 1000}}}, "mirror": true},
      "sums": {"schema": {}, "mirror": true}}})"_json,
      {.capture = true, .views = {{"all", {.query = "select sum(total) as total from sums"}}}});
};

TEST_CASE_METHOD(network, "mirrors keep equal keys apart, feed views, and refuse local writes") {
  east.orders().put(order("a", 1));
  east.orders().put(order("7", 2));
  west.orders().put(order("a", 4));
  east.send();
  west.send();
  CHECK(receive().empty());
  CHECK(hub.collection("orders").get("west/a") == order("a", 4));
  CHECK(hub.collection("orders").get("east/\"7\"") == order("7", 2));
  CHECK(hub.view("all").rows() == R"([{"total": 7}])"_json);
  CHECK(CODE_OF(hub.collection("orders").remove("west/a")) == "MR2003");
  CHECK(CODE_OF(hub.collection("sums").insert(json::object{})) == "MR2003");

  east.orders().remove("a");
  east.db->collection("notes").insert(json::object{});
  east.send();
  receive();
  CHECK(hub.view("all").rows() == R"([{"total": 6}])"_json);
  CHECK(east.db->consumer("out").status().lag == 0);

  inbox{hub}.drop("east");
  CHECK(mirrored() == json::array{order("a", 4)});
  CHECK(CODE_OF(inbox{hub}.drop("east")) == "JD2004");
}

TEST_CASE_METHOD(network,
                 "a transaction of many parcels arrives whole, through restarts of both ends") {
  east.send();
  receive();
  std::vector<operation> writes;
  writes.reserve(50);
  for (int i = 0; i < 50; ++i)
    writes.emplace_back(op::put{
        "orders", {{"id", std::to_string(i)}, {"text", std::string(i == 7 ? 3'000'000 : 9, 'x')}}});
  east.db->apply(writes);
  east.send(3);
  west.orders().put(order("w"));
  west.send();
  receive();
  CHECK(mirrored() == json::array{order("w")});
  east.open();
  east.send();
  CHECK(receive().empty());
  auto changes = all_changes(hub);
  std::erase_if(changes, [](const change& one) { return one.collection != "orders"; });
  CHECK(changes.size() == 51);
  CHECK(std::ranges::count(changes, true, &change::ends_transaction) == 1);
}

TEST_CASE_METHOD(network,
                 "a gap stops a source until its next snapshot, which changes only what differs") {
  for (const auto* id : {"kept", "changed", "gone"}) east.orders().put(order(id));
  east.send();
  receive();
  east.orders().remove("gone");
  east.send();
  stream.back().clear();
  east.orders().put(order("changed", 5));
  east.send();
  CHECK_THAT(receive().at(0), Contains("\"east\" needs a new snapshot"));
  CHECK(mirrored().as_array().size() == 3);
  CHECK_THAT(to_json(hub.status().at("attention")), Contains("has a gap"));

  const auto before = hub.position();
  east.out->resume(std::nullopt);
  east.send();
  CHECK(receive().empty());
  CHECK(mirrored() == json::array{order("changed", 5), order("kept")});
  CHECK(hub.changes({.after = before, .from = {"orders"}}).changes.size() == 2);
  CHECK(inbox{hub}.sources().at(0).position == east.db->position());
}

TEST_CASE_METHOD(network, "a store that has gone back in time starts over") {
  const bool is_copied = GENERATE(false, true);
  east.orders().put(order("old"));
  east.send();
  east.db->close();
  const auto copy = east.folder / "copy.db";
  is_copied ? void(copy_file(east.settings.path, copy)) : backup(east.settings.path, copy);
  east.open();
  east.orders().put(order("lost"));
  east.send();
  receive();

  east.settings.path = copy;
  east.open();
  for (const auto* id : {"new", "newer"}) east.orders().put(order(id));
  east.open();
  east.send();
  CHECK(receive().empty());
  CHECK(mirrored() == json::array{order("new"), order("newer"), order("old")});
}

TEST_CASE_METHOD(network,
                 "a source that is added is read from the start, and fences the former inbox") {
  for (auto* one : {&west, &east}) {
    one->orders().put(order(one->name));
    one->send();
  }
  inbox former{hub, sources = {"east"}};
  former.resume(stream_name, 1, stream.size());
  receive();
  CHECK(mirrored() == json::array{order("east")});
  sources.clear();
  receive();
  CHECK(mirrored() == json::array{order("east"), order("west")});
  former.add(stream.size(), "east", stream.back());
  CHECK(CODE_OF(former.commit()) == "MR2010");
  CHECK(CODE_OF(former.resume(stream_name, 1, stream.size())) == "MR2010");
}

TEST_CASE_METHOD(network, "messages that expire unread are a gap, though none follows them") {
  east.send();
  receive();
  east.orders().put(order("a"));
  east.send();
  first = stream.size() + 1;
  receive();
  CHECK_FALSE(inbox{hub}.sources().at(0).position);
}

TEST_CASE_METHOD(network, "a store that has been migrated sends nothing under its old model") {
  east.send();
  east.settings.migrations = {
      {"free", R"([{"in": "orders", "set": {"total": 0}}])"_json.as_array()}};
  migrate(shop_model(), east.settings);
  CHECK(CODE_OF(east.out->next(1024, 0ms)) == "MR2010");
}

TEST_CASE_METHOD(network, "a view that is redefined is sent afresh") {
  east.orders().put(order("a", 3));
  east.send();
  east.settings.views["sums"].query = "select id, 2 * total as total from orders";
  east.open();
  east.send();
  receive();
  CHECK(mirrored("select id, total from sums") == json::array{order("a", 6)});
}

TEST_CASE_METHOD(network, "what a mirror refuses holds up only its own source") {
  east.orders().put(order("a", 1));
  east.orders().put(order("huge", 5000));
  west.orders().put(order("w", 1));
  east.send();
  west.send();
  CHECK_THAT(receive().at(0), Contains("east") && Contains("JD2003"));
  CHECK(mirrored() == json::array{order("w", 1)});

  inbox in{hub};
  for (const auto* junk : {"", "hello\n", "{\"format\": 1}\n", "[]\n"})
    CHECK(CODE_OF(in.add(9, "east", junk)) == "MR2004");
  CHECK(CODE_OF(in.add(9, "west", stream.front())) == "MR2004");
  CHECK(CODE_OF(in.add(9, "east", "{\"format\": 2}\n")) == "MR0002");
}

TEST_CASE_METHOD(network,
                 "mirrors converge through seeded losses, and never show half a transfer") {
  std::mt19937 random{GENERATE(range(0U, 8U))};
  const auto repair = [&] {
    for (const auto& source : inbox{hub}.sources())
      if (!source.position) (source.name == "east" ? east : west).out->resume(std::nullopt);
  };
  for (int step = 0; step < 120; ++step) {
    auto& one = random() % 2 == 0 ? east : west;
    const auto amount = random() % 100;
    const auto pair = std::to_string(random() % 20);
    const auto account = [&](const char* side, unsigned total) {
      return op::put{
          "orders",
          {{"id", side + pair}, {"total", total}, {"pad", std::string(random() % 900, 'x')}}};
    };
    one.db->apply({account("a", amount), account("b", 100 - amount)});
    one.send(random() % 5);
    switch (random() % 16) {
      case 0: one.open(); break;
      case 1:
        if (!stream.empty()) stream[random() % stream.size()].clear();
        break;
      case 2: repair(); break;
      default: receive(random() % 20);
    }
    const auto sums =
        mirrored("select count(*) as n, coalesce(sum(total), 0) as total from orders").at(0);
    REQUIRE(sums.at("total") == 50 * sums.at("n").as_int64());
  }
  for (int round = 0; round < 2; ++round, repair()) {
    for (auto* one : {&east, &west}) {
      one->send();
      one->out->beat();
      one->send();
    }
    receive();
  }
  for (const auto* one : {&east, &west})
    for (const auto& document : one->orders().all())
      CHECK(hub.collection("orders").get(
                json::value(one->name + '/' + document.at("id").as_string().c_str())) == document);
  CHECK(hub.check().problems.empty());
}

}  // namespace
}  // namespace millrace::test
