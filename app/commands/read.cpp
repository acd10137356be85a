#include "app/commands/read.hpp"

#include <fmt/format.h>

#include "app/input/keyed.hpp"
#include "engine/json/writer.hpp"
#include "engine/missing.hpp"
#include "engine/text.hpp"

namespace millrace::app {

void export_documents(const store& db, std::string_view collection, output& out) {
  const auto source = db.collection(collection);
  if (!source.allocates_keys()) {
    for (const auto& document : source.all()) out.write(document);
    return;
  }
  const shape schema{source.schema()};
  for (auto& entry : source.entries())
    out.write(with_key(std::move(entry.at("doc")), std::move(entry.at("key")), schema));
}

void get_document(const store& db, std::string_view collection, std::string_view key, output& out) {
  const auto source = db.collection(collection);
  const auto typed_key = source.parse_key(key);
  const auto document = source.get(typed_key);
  if (!document) throw missing_document(source.name(), typed_key);
  out.write(*document);
}

void read_view(const store& db, std::string_view name, output& out) {
  auto current = db.view(name).read();
  for (const auto& row : current.rows) out.write(row);
}

void explain_view(const store& db, std::string_view name, output& out) {
  out.write(db.view(name).explain());
}

void list_skipped(const store& db, std::string_view name, output& out) {
  for (const auto& failure : db.view(name).skipped()) out.write(failure.to_object());
}

void list_views(const store& db, output& out) {
  db.catch_up();
  for (const auto& view : db.views()) out.write(to_object(view));
}

void check_store(const store& db, output& out) {
  const auto report = db.check();
  json::array problems;
  for (const auto& problem : report.problems) problems.emplace_back(valid_utf8(problem));
  out.write(json::object{{"ok", problems.empty()},
                         {"documents", report.documents},
                         {"changes", report.changes},
                         {"views", report.views},
                         {"problems", problems}});
  if (problems.empty()) return;
  const auto more = problems.size() > 1 ? fmt::format(" (and {} more)", problems.size() - 1) : "";
  throw error{errc::check_failed, report.problems.front() + more};
}

}  // namespace millrace::app
