#include "cdc/capture.hpp"

#include <algorithm>

#include <sqlite3.h>

#include "engine/collection/keys.hpp"
#include "engine/sqlite/functions.hpp"
#include "engine/sqlite/jsonb.hpp"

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
  if (model.key_type == column_type::integer) return record.rowid;
  const auto image = record.new_image.empty() ? record.old_image : record.new_image;
  return document_key(model, jsonb::decode_members(image, {model.key_path.data(), 1}));
}

}  // namespace

void capture::watch(const std::vector<const document_table*>& tables) {
  watched_.clear();
  for (const auto* one : tables) {
    const auto position = [&](std::string_view name) {
      return db_.scalar("SELECT cid FROM pragma_table_xinfo(?) WHERE name = ?", one->name(), name)
          .to_number<int>();
    };
    watched_.push_back({&one->model(), position("key"), position("doc")});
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
  if (source == watched_.end()) return;

  auto* db = db_.handle();
  log_record record{.collection = table_name, .rowid = rowid};
  if (action != SQLITE_INSERT)
    record.old_image = sqlite::bytes_of(column(db, sqlite3_preupdate_old, source->doc_column));
  if (action != SQLITE_DELETE)
    record.new_image = sqlite::bytes_of(column(db, sqlite3_preupdate_new, source->doc_column));

  std::string key_text;
  if (source->model->key_type == column_type::text && !source->model->mixed_keys) {
    const auto side = action == SQLITE_DELETE ? sqlite3_preupdate_old : sqlite3_preupdate_new;
    record.key = sqlite::bytes_of(column(db, side, source->key_column));
  } else {
    const auto key = typed_key(*source->model, record);
    record.key_is_number = !key.is_string();
    record.key = key_text = key.is_string() ? std::string{key.get_string()} : to_json(key);
  }
  buffer_.add(record);
}

}  // namespace millrace
