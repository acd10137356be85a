#include "app/cli/examples.hpp"

#include <array>

namespace millrace::app {
namespace {

struct example {
  std::string_view command;
  std::string_view line;
};

constexpr auto examples = std::to_array<example>({
    {"", "millrace import films films.csv --create"},
    {"", "millrace query 'select genre, count(*) as films from films group by genre'"},
    {"", "millrace serve"},
    {"init", "millrace init"},
    {"init", "millrace init --db shop.db"},
    {"import", "millrace import films films.csv --create"},
    {"import", "zcat orders.jsonl.gz | millrace import orders - --batch 1000"},
    {"export", "millrace export orders > orders.jsonl"},
    {"get", "millrace get orders o1"},
    {"apply", R"(echo '{"op": "delete", "in": "orders", "key": "o1"}' | millrace apply)"},
    {"apply", "millrace apply transactions.jsonl"},
    {"query", "millrace query 'select id from orders where total > :least' --var least=10"},
    {"query", "millrace query --from orders '$[*].customer' --explain"},
    {"load", R"(millrace load User '{"include": {"posts": true}, "take": 10}')"},
    {"view", "millrace view revenue"},
    {"view", "millrace view revenue --explain"},
    {"views", "millrace views --json"},
    {"changes", "millrace changes --from orders --after 100"},
    {"changes", "millrace changes --follow"},
    {"consumers", "millrace consumers dead audit"},
    {"consumers", "millrace consumers reset audit --to LATEST"},
    {"jobs", R"(millrace jobs enqueue receipt '{"order": "o1"}')"},
    {"jobs", "millrace jobs list --state dead"},
    {"jobs", "millrace jobs retry 42"},
    {"work", "millrace work"},
    {"work", "millrace work --drain"},
    {"serve", "millrace serve"},
    {"serve", "MILLRACE_TOKEN=$(cat admin.token) millrace serve --listen 127.0.0.1:8080"},
    {"check", "millrace check --db copy.db"},
    {"watch", "millrace watch 'select id, total from orders order by total desc limit 10'"},
    {"watch", "millrace watch --view revenue"},
    {"sim", "millrace sim --seed 1 --runs 100"},
    {"migrate", "millrace migrate --dry-run"},
    {"backup", "millrace backup copy.db"},
    {"restore", "millrace restore copy.db"},
    {"delete", "millrace delete orders 'select id from orders where total = 0' --dry-run"},
    {"update", R"(millrace update orders '{"$gt": ["$it.total", 100]}' --set '{"large": true}')"},
    {"drop", "millrace drop view revenue"},
    {"status", "millrace status"},
});

}  // namespace

std::string examples_for(std::string_view command) {
  std::string text;
  for (const auto& one : examples)
    if (one.command == command) text.append("  ").append(one.line).append("\n");
  return text.empty() ? text : "Examples:\n" + text + '\n';
}

}  // namespace millrace::app
