#include "tests/reference/tpch.hpp"

#include <algorithm>
#include <array>

#include <re2/re2.h>
#include <zlib.h>

namespace millrace::reference {
namespace {

// Reads a file that may be compressed.
std::string contents_of(const std::filesystem::path& file) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> in{gzopen(file.c_str(), "rb"), gzclose};
  if (!in) throw std::runtime_error{"cannot read " + file.string()};
  std::string text;
  std::array<char, 65536> piece;
  while (const int size = gzread(in.get(), piece.data(), piece.size())) {
    if (size < 0) throw std::runtime_error{file.string() + " is damaged"};
    text.append(piece.data(), size);
  }
  return text;
}

// Takes one row from the front of `rest`. No cell of these files holds a quote or a line break.
std::vector<std::string> take_row(std::string_view& rest) {
  const auto line = rest.substr(0, rest.find('\n'));
  rest.remove_prefix(std::min(line.size() + 1, rest.size()));
  std::vector<std::string> cells(1);
  bool quoted = false;
  for (const char c : line)
    if (c == '"')
      quoted = !quoted;
    else if (c == ',' && !quoted)
      cells.emplace_back();
    else
      cells.back() += c;
  return cells;
}

bool is_copied_key(std::string_view column) {
  return column.ends_with("key") && !column.ends_with("nationkey") &&
         !column.ends_with("regionkey");
}

}  // namespace

std::optional<std::string> tpch::query::difference(const json::array& result,
                                                   const answer& expected) const {
  // Each ORDER BY in the suite comes last, and names only columns of the result.
  const auto order_by = sql.substr(std::min(sql.rfind(" order by "), sql.size()));
  std::vector<std::size_t> sorted_by;
  for (std::size_t i = 0; i < expected.columns.size(); ++i)
    if (RE2::PartialMatch(order_by, "\\b" + RE2::QuoteMeta(expected.columns[i].name) + "\\b"))
      sorted_by.push_back(i);
  return reference::difference(result, expected, sorted_by);
}

tpch::tpch(std::filesystem::path folder)
    : folder_{std::move(folder)}, model_(parse_json(contents_of(folder_ / "model.json"))) {
  const auto listed = parse_json(contents_of(folder_ / "queries.json"));
  for (const auto& [name, sql] : listed.as_object())
    queries_.push_back({std::string{name}, sql.as_string().c_str()});
}

json::array tpch::documents(const std::string& table, int copy) const {
  const auto& members = model_.at("collections").at(table).at("schema").at("properties");
  const auto text = contents_of(folder_ / (table + ".csv.gz"));
  std::string_view rest = text;
  const auto header = take_row(rest);
  json::array read;
  while (!rest.empty()) {
    const auto cells = take_row(rest);
    auto& document = read.emplace_back(json::object_kind).get_object();
    for (std::size_t i = 0; const auto& name : header) {
      const auto& cell = cells.at(i++);
      if (members.at(name).at("type") == "string")
        document[name] = cell;
      else if (is_copied_key(name))
        document[name] = std::stoi(cell) + 100'000 * copy;
      else
        document[name] = parse_json(cell);
    }
  }
  return read;
}

void tpch::load(const store& ours, const postgres& theirs, int copies) const {
  theirs.create_tables(model_);
  for (const auto& collection : model_.at("collections").as_object()) {
    const std::string table{collection.key()};
    const auto target = ours.collection(table);
    for (int copy = 0; copy < (table == "nation" || table == "region" ? 1 : copies); ++copy) {
      const auto rows = documents(table, copy);
      theirs.insert(table, rows);
      ours.transaction([&] {
        for (const auto& row : rows) target.insert(row);
      });
    }
  }
  theirs.execute("vacuum analyze");
}

}  // namespace millrace::reference
