#pragma once

#include <string_view>

#include "app/commands/output.hpp"
#include "millrace/store.hpp"

// The commands that only look at a store.
namespace millrace::app {

/// Writes each document, with `_key` where the store allocates keys.
void export_documents(const store& db, std::string_view collection, output& out);

/// `key` is typed by the schema. Throws JD2006 if there is no such document.
void get_document(const store& db, std::string_view collection, std::string_view key, output& out);

void read_view(const store& db, std::string_view name, output& out);
void explain_view(const store& db, std::string_view name, output& out);
void list_skipped(const store& db, std::string_view name, output& out);

/// Writes `{"name", "position", "lag", "mode"}` for each view.
void list_views(const store& db, output& out);

/// Writes `{"ok", "documents", "changes", "views", "problems"}`, then throws MR2013 unless ok.
void check_store(const store& db, output& out);

}  // namespace millrace::app
