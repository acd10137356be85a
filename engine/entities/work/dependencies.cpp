#include "engine/entities/work/dependencies.hpp"

#include <algorithm>
#include <map>
#include <unordered_map>

#include <fmt/format.h>

#include "engine/json/sort_key.hpp"
#include "engine/json/writer.hpp"

namespace millrace::work {
namespace {

class sorter {
public:
  sorter(const table_set& tables, std::span<const row_facts> rows)
      : tables_{tables}, rows_{rows}, marks_(rows.size(), mark::waiting) {
    for (const bool keyed : {true, false})
      for (std::size_t i = 0; i < rows.size(); ++i)
        if (rows[i].key->is_null() != keyed) groups_[rows[i].table].rows.push_back(i);
  }

  std::vector<std::size_t> sort() && {
    for (const auto& table : tables_) place_table(table);
    return std::move(sorted_);
  }

private:
  enum class mark : char { waiting, open, placed };

  struct group {
    mark state = mark::waiting;
    std::vector<std::size_t> rows;
    std::unordered_map<std::string, std::size_t> by_key;  // Filled when it is first needed.
  };

  struct step {
    std::size_t row;
    std::size_t column = 0;  // The next to follow.
  };

  // Rows need sorting one by one only if their table refers to itself, or is in a cycle of tables.
  void place_table(const document_table& table) {
    auto& own = groups_[&table];
    if (own.state != mark::waiting) return;
    own.state = mark::open;
    bool parents_placed = true;
    for (const auto& column : table.model().columns) {
      if (!column.references) continue;
      const auto& parent = tables_.at(column.references->table);
      place_table(parent);
      parents_placed = parents_placed && groups_[&parent].state == mark::placed;
    }
    for (const auto row : own.rows) {
      if (marks_[row] != mark::waiting) continue;
      if (parents_placed)
        place(row);
      else
        place_after_parents(row);
    }
    own.state = mark::placed;
  }

  // This loops instead of recursing, since a long chain of rows would overflow the stack.
  void place_after_parents(std::size_t first) {
    std::vector<step> path{{first}};
    while (!path.empty()) {
      auto& [row, column] = path.back();
      const auto& columns = rows_[row].table->model().columns;
      marks_[row] = mark::open;
      if (column == columns.size()) {
        place(row);
        path.pop_back();
        continue;
      }
      const auto parent = parent_of(rows_[row], columns[column++]);
      if (!parent || *parent == row || marks_[*parent] == mark::placed) continue;
      if (marks_[*parent] == mark::open) refuse_cycle(path, *parent);
      path.push_back({*parent});
    }
  }

  void place(std::size_t row) {
    marks_[row] = mark::placed;
    sorted_.push_back(row);
  }

  std::optional<std::size_t> parent_of(const row_facts& child, const column_model& column) {
    if (!column.references || child.document == nullptr) return std::nullopt;
    const auto* key = child.document->get_object().if_contains(column.name);
    if (key == nullptr) return std::nullopt;
    auto& parents = groups_[&tables_.at(column.references->table)];
    if (parents.by_key.empty())
      for (const auto row : parents.rows) parents.by_key.emplace(sort_key(*rows_[row].key), row);
    const auto found = parents.by_key.find(sort_key(*key));
    return found != parents.by_key.end() ? std::optional{found->second} : std::nullopt;
  }

  [[noreturn]] void refuse_cycle(const std::vector<step>& path, std::size_t start) const {
    constexpr std::ptrdiff_t most_shown = 8;
    const auto name = [&](std::size_t row) {
      return rows_[row].table->name() + ' ' + excerpt(*rows_[row].key);
    };
    std::string cycle;
    const auto first = std::ranges::find(path, start, &step::row);
    for (auto at = first; at != path.end() && at - first <= most_shown; ++at)
      cycle += (at - first < most_shown ? name(at->row) : "...") + " -> ";
    throw error{errc::save_cycle,
                fmt::format("these rows refer to each other in a cycle: {}{}; leave one of the "
                            "references out, and change it in a save of its own",
                            cycle, name(start)),
                {.collection = rows_[start].table->name(), .key = *rows_[start].key}};
  }

  const table_set& tables_;
  std::span<const row_facts> rows_;
  std::vector<mark> marks_;
  std::map<const document_table*, group> groups_;
  std::vector<std::size_t> sorted_;
};

}  // namespace

std::vector<std::size_t> parents_first(const table_set& tables, std::span<const row_facts> rows) {
  return sorter{tables, rows}.sort();
}

}  // namespace millrace::work
