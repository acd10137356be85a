// Each kind of request through each interface, at one size of store and at ten times that.
#include <fmt/format.h>

#include "bench/http_client.hpp"
#include "bench/library.hpp"

namespace millrace::bench {
namespace {

using namespace std::chrono_literals;

constexpr auto time_each = 250ms;

// Each interface's request takes a member's number. The two C++ ones return how many rows came.
struct request {
  std::string name;
  std::size_t rows;
  std::function<std::size_t(const store&, std::size_t)> blocking;
  std::function<future<std::size_t>(const store&, std::size_t)> async;
  std::function<std::vector<std::string>(std::size_t)> command;
  std::function<std::string(std::size_t)> http;
  int status = 200;
};

json::object variables(std::size_t member) {
  return {{"n", member}, {"email", library::email_of(member)}};
}

request select(const char* name, std::size_t rows, const char* sql) {
  return {name,
          rows,
          [=](const store& db, auto n) { return db.query(sql, {variables(n)}).to_array().size(); },
          [=](const store& db, auto n) {
            return db.query_async(sql, {variables(n)}).then([](cursor found) {
              return found.to_array().size();
            });
          },
          [=](auto n) {
            std::vector<std::string> words{"query", sql};
            for (const auto& one : variables(n))
              words.push_back(fmt::format("--var={}={}", one.key_c_str(), to_json(one.value())));
            return words;
          },
          [=](auto n) { return post("/v1/query", {{"sql", sql}, {"vars", variables(n)}}); }};
}

request by_key() {
  const auto count = [](const std::optional<json::value>& found) -> std::size_t {
    return found ? 1 : 0;
  };
  return {"by key",
          1,
          [=](const store& db, auto n) { return count(db.collection("Loan").get(n)); },
          [=](const store& db, auto n) { return db.collection("Loan").async().get(n).then(count); },
          [](auto n) { return std::vector<std::string>{"get", "Loan", std::to_string(n)}; },
          [](auto n) { return get(fmt::format("/v1/data/Loan/{}", n)); }};
}

request graph() {
  const auto spec =
      parse_json(R"({"where": {"$eq": ["$it.id", "$n"]}, "include": {"loans": true}})");
  return {
      "a graph",
      1,
      [=](const store& db, auto n) {
        return db.entity("Member").load(spec, {variables(n)}).rows.size();
      },
      [=](const store& db, auto n) {
        return db.entity("Member").load_async(spec, {variables(n)}).then([](const page<>& found) {
          return found.rows.size();
        });
      },
      [=](auto n) {
        return std::vector<std::string>{"load", "Member", to_json(spec),
                                        fmt::format("--var=n={}", n)};
      },
      [=](auto n) {
        auto body = spec.as_object();
        body["vars"] = variables(n);
        return post("/v1/load/Member", body);
      }};
}

request view_rows() {
  return {"a view",
          20,
          [](const store& db, auto) { return db.view("by_branch").rows().size(); },
          [](const store& db, auto) {
            return db.view("by_branch").read_async().then([](auto found) {
              return found.rows.to_array().size();
            });
          },
          [](auto) { return std::vector<std::string>{"view", "by_branch"}; },
          [](auto) { return get("/v1/views/by_branch"); }};
}

request new_job() {
  const auto count = [](job_id id) -> std::size_t { return id > 0 ? 1 : 0; };
  return {
      "enqueue a job",
      1,
      [=](const store& db, auto n) { return count(db.jobs().enqueue("remind", n)); },
      [=](const store& db, auto n) { return db.jobs().enqueue_async({"remind", n}).then(count); },
      [](auto n) {
        return std::vector<std::string>{"jobs", "enqueue", "remind", std::to_string(n)};
      },
      [](auto n) { return post("/v1/jobs", {{"kind", "remind"}, {"payload", n}}); },
      201};
}

std::vector<request> requests() {
  return {
      by_key(),
      select("by index", library::loans_each, "select * from Loan where member = :n order by due"),
      select("a range", 20, "select id from Loan where due >= :n order by due limit 20"),
      select("min and max", 1, "select min(due), max(due) from Loan"),
      select("a join, filtered last", library::loans_each,
             "select l.id from Loan l join Member m on m.id = l.member where m.email = :email"),
      select("exists", 1,
             "select email from Member m where exists (select 1 from Loan where member = m.id and "
             "due = :n)"),
      graph(),
      view_rows(),
      new_job()};
}

// Requests a second, except that the program's figure is milliseconds from its start to its end.
json::object time_each_way(const request& asked, const library& data, const store& db,
                           const server& target) {
  const auto check = [&](std::size_t rows) {
    verify(rows == asked.rows, asked.name + " gives its rows");
  };
  const loop_limits limits{1'000'000, time_each};
  const auto blocking =
      time_loop(limits, [&](auto i) { check(asked.blocking(db, data.member_at(i))); });
  const auto async = time_callers(limits, [&](auto i) {
    return asked.async(db, data.member_at(i)).then([&](std::size_t rows) {
      return check(rows), json::value{};
    });
  });
  const auto program =
      time_loop(limits, [&](auto i) { check(data.run(asked.command(data.member_at(i))).lines); });
  clients loop;
  const auto count = std::clamp<std::size_t>(count_of(async), 64, 20'000);
  const auto start = clock::now();
  send_from_64(
      target, loop, count, [&](auto i) { return asked.http(data.member_at(i)); }, asked.status);
  return {{"blocking", blocking.at("ops_per_s")},
          {"64 callers", async.at("ops_per_s")},
          {"HTTP", rate_since(start, count).at("ops_per_s")},
          {"CLI", program.at("p50_us").as_double() / 1000}};
}

json::object time_requests(std::size_t loans, const options& settings) {
  const library data{settings, loans};
  const server target{data.config};
  const auto db = data.open();
  json::object rows;
  for (const auto& asked : requests()) rows[asked.name] = time_each_way(asked, data, db, target);
  target.stop();
  return {{"n", loans}, {"durability", "full"}, {"rows", std::move(rows)}};
}

const cell usual{"requests", "1x", std::bind_front(time_requests, library::sizes[0])};
const cell large{"requests", "10x", std::bind_front(time_requests, library::sizes[1])};

}  // namespace
}  // namespace millrace::bench
