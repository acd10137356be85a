// SQLite's own limit: the least that each workload asks of it, written by hand for the same table.
// Nothing is validated, documents are text made beforehand, and what is read is not parsed.
#include <semaphore>
#include <thread>

#include "bench/orders.hpp"
#include "engine/storage/sqlite/connection.hpp"

namespace millrace::bench {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t write_count = 30'000;

class plain_table {
public:
  /// Makes `count` orders, and stores the first `stored`.
  plain_table(const options& settings, std::size_t count, std::size_t stored,
              bool is_durable = false)
      : db{{.path = settings.path, .cache_bytes = settings.cache_bytes}} {
    db.execute(R"(PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 8192;
      CREATE TABLE orders (key TEXT PRIMARY KEY, doc BLOB,
        customer TEXT AS (doc ->> '$.customerId'), status TEXT AS (doc ->> '$.status')) STRICT;
      CREATE INDEX by_customer ON orders (customer); CREATE INDEX by_status ON orders (status);
      CREATE TABLE log (changes BLOB))");
    db.execute(is_durable ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = NORMAL");
    for (const auto& order : make_orders(count))
      rows.emplace_back(order.at("id").as_string(), to_json(order));
    in_commits(stored, 1000, [&](std::size_t i) { insert(i); });
  }

  void insert(std::size_t i) {
    db.run("INSERT INTO orders VALUES (?, jsonb(?))", rows[i].first, rows[i].second);
  }

  /// Whatever `write` adds to `log` goes into one row for each commit.
  json::object in_commits(std::size_t count, std::size_t each,
                          const std::function<void(std::size_t)>& write) {
    const auto start = clock::now();
    std::size_t done = 0;
    while (done < count && seconds_since(start) < 2) {
      db.run("BEGIN IMMEDIATE");
      for (const auto end = std::min(count, done + each); done < end; ++done) write(done);
      if (!log.empty()) db.run("INSERT INTO log VALUES (?)", sqlite::blob{log});
      log.clear();
      db.run("COMMIT");
    }
    return rate_since(start, done);
  }

  std::size_t count_rows(sqlite::statement row) const {
    std::size_t count = 0;
    while (row.step()) count += row.bytes(0).empty() ? 0 : 1;
    return count;
  }

  sqlite::connection db;
  std::vector<std::pair<std::string, std::string>> rows;
  std::string log;
};

cell insert_cell(const char* variant, std::size_t count, std::size_t each, bool is_durable,
                 bool logs) {
  return {"limit", variant, [=](const options& settings) {
            plain_table table{settings, count, 0, is_durable};
            auto figures = table.in_commits(count, each, [&](std::size_t i) {
              table.insert(i);
              if (logs) table.log += table.rows[i].second;
            });
            verify(table.db.scalar("SELECT count(*) FROM orders") == figures.at("n"),
                   "all are stored");
            if (is_durable) figures["durability"] = "full";
            return figures;
          }};
}

cell updates(const char* variant, std::size_t each, bool logs) {
  return {"limit", variant, [=](const options& settings) {
            plain_table table{settings, stored_orders, stored_orders};
            return table.in_commits(write_count, each, [&](std::size_t i) {
              const auto& [key, text] = table.rows[pick(i, stored_orders)];
              verify(
                  table.db.run("UPDATE orders SET doc = jsonb_set(doc, '$.total', ?) WHERE key = ?",
                               i, key) == 1,
                  "an order changes");
              if (logs) table.log.append(text).append(text);
            });
          }};
}

json::object plain_reads(const options& settings) {
  plain_table table{settings, stored_orders, stored_orders};
  return time_loop({200'000}, [&](auto i) {
    const auto& key = table.rows[pick(i, stored_orders)].first;
    verify(table.count_rows(table.db.query("SELECT doc FROM orders WHERE key = ?", key)) == 1,
           "a read finds its order");
  });
}

json::object plain_latest(const options& settings) {
  plain_table table{settings, stored_orders, stored_orders};
  const auto* sql =
      "SELECT doc FROM orders WHERE customer = ? ORDER BY doc ->> '$.placedAt' DESC LIMIT 20";
  return time_loop({20'000, 1500ms}, [&](auto i) {
    verify(table.count_rows(table.db.query(sql, customer_id(pick(i, 1000)))) == 20, "it finds 20");
  });
}

cell scan(const char* variant, std::size_t stored, const char* sql, std::size_t expected) {
  return {"limit", variant, [=](const options& settings) -> json::object {
            plain_table table{settings, stored, stored};
            std::size_t found = 0;
            return {{"n", stored},
                    {"ms", median_ms([&] { found = table.count_rows(table.db.query(sql)); },
                                     [&] { verify(found == expected, "it finds the rows"); })}};
          }};
}

// One small commit after a pause, and a thread that it wakes.
json::object plain_wake(const options& settings) {
  plain_table table{settings, 0, 0};
  std::binary_semaphore committed{0};
  std::vector<clock::time_point> sent(200);
  std::vector<double> micros;
  std::jthread worker{[&] {
    for (const auto& time : sent) {
      committed.acquire();
      micros.push_back(seconds_since(time) * 1e6);
    }
  }};
  for (std::size_t i = 0; i < sent.size(); ++i) {
    std::this_thread::sleep_for(2ms + 1ms * (i % 6));
    sent[i] = clock::now();
    table.db.run("INSERT INTO log VALUES (?)", i);
    committed.release();
  }
  worker.join();
  std::ranges::sort(micros);
  return {{"n", micros.size()}, {"p50_us", micros[micros.size() / 2]}};
}

const std::array limits{
    insert_cell("1 durable insert", write_count, 1, true, false),
    insert_cell("64 durable inserts", write_count, 64, true, false),
    insert_cell("64 durable logged inserts", write_count, 64, true, true),
    insert_cell("1000 inserts", stored_orders, 1000, false, false),
    insert_cell("1 logged insert", write_count, 1, false, true),
    insert_cell("64 logged inserts", write_count, 64, false, true),
    insert_cell("1000 logged inserts", write_count, 1000, false, true),
    updates("1 update", 1, false),
    updates("1 logged update", 1, true),
    updates("64 logged updates", 64, true),
    cell{"limit", "get", plain_reads},
    cell{"limit", "indexed", plain_latest},
    scan("groups", stored_orders,
         "SELECT status, count(*), sum(doc ->> '$.total') FROM orders GROUP BY 1", 5),
    scan("residual", 20'000, "SELECT doc FROM orders WHERE sqrt(doc ->> '$.total') > 283", 3974),
    cell{"limit", "commit and wake", plain_wake},
};

}  // namespace
}  // namespace millrace::bench
