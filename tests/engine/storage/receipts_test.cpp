#include "engine/storage/receipts.hpp"

#include "actors/actor_host.hpp"
#include "engine/documents/table_set.hpp"
#include "tests/support/log.hpp"
#include "tests/support/shop.hpp"

using namespace millrace;
using namespace millrace::test;
using namespace std::chrono_literals;

namespace {

struct one_request : empty_file {
  std::shared_ptr<environment> env = make_threaded_host();
  table_set tables{parse_model(shop_model()), nullptr, *env};
  apply_options request{.once = idempotency{"key", "fingerprint", 10s}, .caller = "ann"};
  std::vector<row_write> writes;
  std::optional<json::value> stored;  // What the table now holds under any key.

  void save(const std::vector<write_outcome>& outcomes, int second = 0) {
    stored_receipt receipt{db, request, at_second(second)};
    for (std::size_t i = 0; i < writes.size(); ++i) receipt.add(writes[i], outcomes[i]);
    receipt.save(42);
  }

  std::optional<json::value> recall(int second = 0) {
    std::vector<const row_write*> pointers;
    pointers.reserve(writes.size());
    for (const auto& write : writes) pointers.push_back(&write);
    return stored_receipt{db, request, at_second(second)}.recall(
        pointers, [&](const document_table&, const json::value&) { return stored; });
  }

  json::value first_result() { return recall().value().at(1).at(0); }

  void save_note(int second = 0) {
    writes = {tables.at("notes").prepare_store("text", if_exists::fail)};
    save({{.result = 7, .key = 7}}, second);
  }

  // Saves an increment that left the order "a" with a total of 5, and a code of this size.
  json::value save_increment(std::size_t code_bytes) {
    stored = order("a", 5);
    stored->as_object()["code"] = std::string(code_bytes, 'c');
    writes = {tables.at("orders").prepare_increment("a", "/total", 1)};
    save({{.result = *stored, .key = "a", .existed = true, .document = stored}});
    return *stored;
  }
};

}  // namespace

TEST_CASE_METHOD(one_request, "a receipt gives the first position and key until it expires") {
  CHECK_FALSE(recall());
  save_note();
  CHECK(recall(9) == "[42, [7]]"_json);
  CHECK(count_receipts(db, at_second(9)) == 1);
  CHECK_FALSE(recall(10));
  CHECK(count_receipts(db, at_second(10)) == 0);
}

TEST_CASE_METHOD(one_request, "a receipt is refused to another request with its key") {
  save_note();
  SECTION("by its fingerprint") {
    request.once->fingerprint = "other";
  }
  SECTION("by its number of writes") {
    writes.push_back(writes.front());
  }
  CHECK(CODE_OF(recall()) == "MR2003");
}

TEST_CASE_METHOD(one_request, "a receipt keeps a small document, unless that has been removed") {
  const auto first = save_increment(10);
  stored = order("a", 99);
  CHECK(first_result() == first);
  stored.reset();
  CHECK(first_result().is_null());
}

TEST_CASE_METHOD(one_request, "a receipt rebuilds a large document if only its counter has moved") {
  const auto first = save_increment(2000);
  CHECK(db.scalar("SELECT length(answer) FROM _millrace_receipts").as_int64() < 100);
  stored->at("total") = 99;
  CHECK(first_result() == first);
  stored->at("code") = "changed";
  CHECK(first_result().is_null());
}

TEST_CASE_METHOD(one_request, "a receipt stores a run of like outcomes once, and recalls each") {
  std::vector<write_outcome> outcomes;
  json::array results;
  for (int i = 0; i < 500; ++i) {
    const json::value key(std::to_string(i));
    writes.push_back(tables.at("orders").prepare_remove(key));
    results.emplace_back(i != 250);
    outcomes.push_back({.result = results.back(), .key = key});
  }
  save(outcomes);
  CHECK(db.scalar("SELECT length(answer) FROM _millrace_receipts").as_int64() < 100);
  CHECK(recall().value().at(1) == results);
}

TEST_CASE_METHOD(one_request, "saving a receipt removes expired ones") {
  save_note();
  request.once->key = "later";
  save_note(10);
  CHECK(db.scalar("SELECT group_concat(key) FROM _millrace_receipts") == "later");
}

TEST_CASE_METHOD(one_request, "a caller whose receipts fill their room waits, and no other does") {
  save_note();
  request.once->key = "huge";
  save_note();
  db.run("UPDATE _millrace_receipts SET end_bytes = end_bytes + (1 << 30) WHERE key = 'huge'");
  request.once->key = "next";
  CHECK(CODE_OF(save_note()) == "MR2018");
  SECTION("another caller") {
    request.caller = "bob";
    CHECK_NOTHROW(save_note());
  }
  SECTION("the same caller, once they have expired") {
    CHECK_NOTHROW(save_note(10));
  }
}
