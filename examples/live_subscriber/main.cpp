// Keeps a leaderboard current from a live query, while another thread records scores.
#include <iostream>
#include <thread>

#include <millrace/millrace.hpp>

int main() {
  const auto model = millrace::parse_json(R"({"$model": "0.1", "collections": {"scores": {
      "key": null, "identity": "integer",
      "schema": {"properties": {"team": {"type": "string"}, "points": {"type": "integer"}}}}}})");
  const auto db = millrace::store::open(model, {.capture = true});
  const auto leaders = db.watch(
      {{.query =
            "select team, sum(points) as points from scores group by 1 order by 2 desc limit 2"}});

  const std::jthread game{[&] {
    for (int points = 1; points <= 9; ++points)
      db.collection("scores").insert(
          {{"team", std::array{"red", "blue", "green"}.at(points % 3)}, {"points", points}});
  }};

  millrace::json::array rows;
  for (millrace::log_position seen = 0; seen < 9;) {
    const auto event = leaders.next().get();
    event.updates.front().apply_to(rows);
    seen = event.position;
    std::cout << "after " << seen << " scores: " << millrace::to_json(rows) << '\n';
  }
}
