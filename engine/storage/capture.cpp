#include "engine/storage/capture.hpp"

#include <algorithm>

#include <sqlite3.h>

#include "engine/documents/keys.hpp"
#include "engine/storage/sqlite/functions.hpp"
#include "engine/storage/sqlite/image.hpp"
#include "engine/storage/sqlite/jsonb.hpp"

namespace millrace {
namespace {

using column_reader = int (*)(sqlite3*, int, sqlite3_value**);

sqlite3_value* column(sqlite3* db, column_reader read, int index) {
  sqlite3_value* value = nullptr;
  const int status = read(db, index, &value);
  if (status != SQLITE_OK) throw sqlite::failure{nullptr, status};
  return value;
}

// For every key but a plain string: the column alone does not always say what the caller gave.
json::value typed_key(const collection_model& model, const log_record& record) {
  if (model.is_collection() && model.key_type == column_type::integer) return record.rowid;
  const auto image = record.new_image.empty() ? record.old_image : record.new_image;
  return document_key(model, jsonb::decode_members(image, key_members(model)));
}

}  // namespace

void capture::watch(const std::vector<target>& tables) {
  watched_.clear();
  for (const auto& one : tables) {
    const auto& model = *one.model;
    const auto position = [&](std::string_view name) {
      return db_.scalar("SELECT cid FROM pragma_table_xinfo(?) WHERE name = ?", model.name, name)
          .to_number<int>();
    };
    watched source{
        &model, one.is_logged,
        position(model.keys.empty() ? "key" : stored_name(model.columns[model.keys[0]].name)),
        model.has_doc_column() ? position("doc") : 0};
    if (!model.is_collection())
      for (const auto& column : model.columns)
        source.columns.push_back(position(stored_name(column.name)));
    watched_.push_back(std::move(source));
  }
  const auto hook = [](void* context, sqlite3*, int action, const char*, const char* table_name,
                       sqlite3_int64 old_rowid, sqlite3_int64 new_rowid) {
    auto& self = *static_cast<capture*>(context);
    try {
      self.record(action, table_name, action == SQLITE_DELETE ? old_rowid : new_rowid);
    } catch (...) {
      self.failure_ = std::current_exception();  // It must not unwind through SQLite.
    }
  };
  sqlite3_preupdate_hook(db_.handle(), watched_.empty() ? nullptr : +hook, this);
}

void capture::record(int action, std::string_view table_name, std::int64_t rowid) {
  const auto source = std::ranges::find_if(
      watched_, [&](const watched& one) { return one.model->name == table_name; });
  if (source == watched_.end() || (!source->is_logged && action != SQLITE_DELETE)) return;

  auto* db = db_.handle();
  log_record record{.collection = table_name, .rowid = rowid, .expired = expiring_};
  if (action != SQLITE_INSERT) record.old_image = image(*source, false);
  if (action != SQLITE_DELETE) record.new_image = image(*source, true);

  if (action == SQLITE_DELETE) removed_.add(*source->model, rowid, record.old_image);
  if (!source->is_logged) return;
  if (source->model == written_table_ && action != SQLITE_DELETE) written_.push_back(rowid);

  std::optional<record_key> key;
  if (source->model->key_type == column_type::text && !source->model->mixed_keys) {
    const auto side = action == SQLITE_DELETE ? sqlite3_preupdate_old : sqlite3_preupdate_new;
    record.key = sqlite::bytes_of(column(db, side, source->key_column));
  } else {
    key.emplace(typed_key(*source->model, record)).put_in(record);
  }
  buffer_.add(record);
}

std::string_view capture::image(const watched& source, bool is_new) {
  const auto at = [&](int index) {
    return column(db_.handle(), is_new ? sqlite3_preupdate_new : sqlite3_preupdate_old, index);
  };
  const auto& model = *source.model;
  if (model.is_collection()) return sqlite::bytes_of(at(source.doc_column));
  sqlite::image_builder whole{is_new ? new_image_ : old_image_};
  for (std::size_t i = 0; i < model.columns.size(); ++i)
    if (const auto& member = model.columns[i]; member.source == column_source::member)
      whole.add(member.name, at(source.columns[i]), member.boolean);
  if (model.has_doc_column()) whole.add_members(sqlite::bytes_of(at(source.doc_column)));
  return whole.finish();
}

}  // namespace millrace
