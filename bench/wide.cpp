// Writes of many shapes through each interface, at the default settings, at one size and at ten
// times that. Documents are made as they are needed, so the memory is the store's.
#include <fmt/format.h>

#include "bench/http_client.hpp"
#include "bench/orders.hpp"

namespace millrace::bench {
namespace {

using namespace std::chrono_literals;

struct shape {
  std::string name;
  std::size_t count;
  std::function<void(json::object& document, std::size_t i)> vary = [](auto&, auto) {};
  json::value schema = json::object{};
  json::array indexes;
  json::object views;
  std::optional<std::size_t> keys;  // If they repeat.

  json::value document(std::size_t i) const {
    json::object made{{"id", fmt::format("k{:09}", keys ? pick(i, *keys) : i)},
                      {"group", pick(i, 1000)},
                      {"n", i % 97},
                      {"text", "the quick brown fox jumps over the lazy dog, twice over"}};
    vary(made, i);
    return made;
  }

  std::filesystem::path configure(const options& settings) const {
    json::object model{{"$model", "0.1"}};
    model["collections"].emplace_object()["t"] = {
        {"key", "/id"}, {"schema", schema}, {"indexes", indexes}};
    return write_config(settings, {{"model", model}, {"views", views}});
  }
};

std::vector<shape> shapes() {
  const auto scattered = [](json::object& document, std::size_t i) {
    document["id"] = fmt::format("{:08x}{:x}", pick(i, 1U << 31), i);
  };
  shape indexed{"ten indexes", 10'000, [](json::object& document, std::size_t i) {
                  for (std::size_t n = 0; n < 10; ++n)
                    document[fmt::format("m{}", n)] = pick(10 * i + n, 100'000);
                }};
  for (int n = 0; n < 10; ++n)
    indexed.indexes.push_back({{"name", fmt::format("i{}", n)}, {"path", fmt::format("$.m{}", n)}});
  shape viewed{"fifty views", 10'000};
  for (int n = 0; n < 50; ++n)
    viewed.views[fmt::format("v{}", n)] = {
        {"sql",
         fmt::format(R"(select "group" % {}, count(*), sum(n) from t where n != {} group by 1)",
                     n + 2, n)}};
  return {
      {"100 bytes", 20'000},
      {"100 KB", 300,
       [](json::object& document, std::size_t i) {
         auto& lines = document["lines"].emplace_array();
         for (std::size_t n = 0; n < 1000; ++n)
           lines.push_back({{"n", i + n}, {"text", std::string(80, 'x')}});
       }},
      {"random keys", 20'000, scattered},
      {.name = "ten hot keys", .count = 20'000, .keys = 10},
      {"patterns and formats", 20'000,
       [](json::object& document, std::size_t i) {
         document["email"] = fmt::format("user{}@example.com", i);
         document["at"] = to_text(timestamp{1s * i});
       },
       parse_json(
           R"({"properties": {"id": {"type": "string", "pattern": "^k[0-9]+$"}, "text": {"pattern": "^[\\p{L} ,]+$"},
               "email": {"format": "email"}, "at": {"format": "date-time"}}})")},
      indexed,
      viewed,
      {.name = "a group each",
       .count = 100'000,
       .views = {{"v", json::object{{"sql", "select id, count(*), max(n) from t group by 1"}}}}}};
}

// Each gives its figures once the views have every write.
using interface = json::object (*)(const shape&, std::size_t count,
                                   const std::filesystem::path& config);

json::object in_one_transaction(const shape& data, std::size_t count,
                                const std::filesystem::path& config) {
  const auto db = open_config(config);
  const auto stored = db.collection("t");
  const auto start = clock::now();
  db.transaction([&] {
    for (std::size_t i = 0; i < count; ++i) stored.put(data.document(i));
  });
  db.catch_up();
  return rate_since(start, count);
}

// Each write replaces a stored document, inside a savepoint.
json::object in_nested_transaction(const shape& data, std::size_t count,
                                   const std::filesystem::path& config) {
  in_one_transaction(data, count, config);
  const auto db = open_config(config);
  const auto stored = db.collection("t");
  const auto start = clock::now();
  db.transaction([&] {
    db.transaction([&] {
      for (std::size_t i = 0; i < count; ++i) stored.increment(data.document(i).at("id"), "/n");
    });
  });
  db.catch_up();
  return rate_since(start, count);
}

json::object from_64_callers(const shape& data, std::size_t count,
                             const std::filesystem::path& config) {
  const auto db = open_config(config);
  const auto stored = db.collection("t").async();
  return time_callers({count, 1h, [&](auto) { db.catch_up(); }},
                      [&](auto i) { return stored.put(data.document(i)); });
}

json::object by_import(const shape& data, std::size_t count, const std::filesystem::path& config) {
  const auto file = config.parent_path() / "t.jsonl";
  std::ofstream lines{file};
  // An import only inserts.
  for (std::size_t i = 0; i < count; ++i)
    lines << to_json(data.keys ? json::object{{"op", "put"}, {"in", "t"}, {"doc", data.document(i)}}
                               : data.document(i))
          << '\n';
  lines.close();
  const auto command =
      program_with(config, data.keys ? std::vector<std::string>{"apply", file}
                                     : std::vector<std::string>{"import", "t", file});
  const auto start = clock::now();
  const child program{command};
  program.count_lines();
  const auto peak = program.wait();
  auto figures = rate_since(start, count);
  figures["program_rss_mb"] = peak;
  return figures;
}

json::object over_http(const shape& data, std::size_t count, const std::filesystem::path& config) {
  const server target{config};
  clients loop;
  const auto start = clock::now();
  send_from_64(target, loop, count, [&](std::size_t i) {
    return post("/v1/transactions",
                json::object{{"op", "put"}, {"in", "t"}, {"doc", data.document(i)}});
  });
  const auto peak = target.stop();
  auto figures = rate_since(start, count);
  figures["program_rss_mb"] = peak;
  return figures;
}

json::object measure(const shape& data, interface write, std::size_t count, options settings) {
  settings.durability = durability::full;
  const auto config = data.configure(settings);
  auto figures = write(data, count, config);
  figures.emplace("program_rss_mb", status_figure(getpid(), "VmHWM:") / 1024);
  figures["durability"] = "full";
  const auto db = open_config(config);
  verify(db.query(json::object{{"$count", "$.t[*]"}}).next() == data.keys.value_or(count),
         "all are stored");
  if (!data.views.empty()) {
    const auto* name = data.views.begin()->key_c_str();
    const auto groups =
        db.query(fmt::format("select count(*) as n from {}", name).c_str()).next()->at("n");
    verify(groups == (data.views.size() == 1 ? count : 2), "a view has its groups");
  }
  return figures;
}

const auto wide_cells = [] {
  constexpr std::array<std::pair<const char*, interface>, 5> interfaces{
      {{"one transaction", in_one_transaction},
       {"nested increments", in_nested_transaction},
       {"64 callers", from_64_callers},
       {"CLI", by_import},
       {"HTTP", over_http}}};
  std::vector<cell> cells;
  for (const auto& data : shapes())
    for (const auto& way : interfaces)
      for (const std::size_t scale : {1, 10})
        cells.emplace_back("wide", fmt::format("{}, {}, {}x", data.name, way.first, scale),
                           std::bind_front(measure, data, way.second, data.count * scale));
  return cells;
}();

}  // namespace
}  // namespace millrace::bench
