// Units of work beside a plain model. Each edit is a function of a row. A save that succeeds must
// leave what its functions give when they run on the model at that moment, as if the unit had run
// alone. A save that is refused must leave nothing.
#include <random>
#include <set>

#include "tests/support/setting.hpp"
#include "tests/support/shop.hpp"

using namespace millrace;
using namespace millrace::test;

namespace {

json::value accounts_model(bool versioned) {
  auto model = R"({"$model": "0.1", "entities": {
    "Tag": {"schema": {"type": "object", "properties": {
      "name": {"type": "string", "x-entity": {"key": true}}}}},
    "Account": {"schema": {"type": "object", "properties": {
      "id": {"type": "integer", "x-entity": {"key": true, "default": "auto"}},
      "born": {"type": "integer"}, "balance": {"type": "integer"},
      "tags": {"x-entity": {"relation": {"to": "Tag", "many": true}}}}}}}})"_json;
  if (versioned)
    model.at_pointer("/entities/Account/schema/properties").as_object()["rev"] =
        R"({"type": "integer", "x-entity": {"version": true}})"_json;
  return model;
}

using names = std::set<std::string>;
const std::array<std::string, 4> tags{"a", "b", "c", "d"};

names tags_of(const json::value& account) {
  names all;
  for (const auto& tag : account.at("tags").as_array())
    all.emplace((tag.is_object() ? tag.at("name") : tag).as_string());
  return all;
}

void set_tags(json::value& account, const names& all) {
  account.as_object()["tags"] = json::array(all.begin(), all.end());
}

struct edit {
  std::string path;  // What it reads and writes.
  std::function<void(json::value&)> apply;
};

struct pending_change {
  json::value born;  // Which row it is meant for.
  json::value document;
  std::vector<edit> edits;
  enum { update, removal, insert } kind = update;
};

struct copy {
  json::value document;
  bool has_all_tags;
};

struct client {
  std::map<std::int64_t, std::vector<copy>> copies;
  std::map<std::int64_t, pending_change> pending;
  std::set<std::int64_t> disturbed;  // The rows that it may have seen others write.
  bool has_filtered = false;
};

struct tally {
  int saved = 0;
  int merged = 0;
  int refused = 0;
  int rolled_back = 0;
};

class world {
public:
  world(std::uint32_t seed, bool versioned, const options& settings, tally& seen)
      : random_{seed}, seen_{seen}, db_{store::open(accounts_model(versioned), settings)} {
    for (const auto& name : tags) db_.entity("Tag").create({{"name", name}});
    for (auto& unit : units_) unit.emplace(db_.unit_of_work());
    for (int i = 0; i < 2; ++i) allocate();
  }

  void step() {
    const auto who = below(units_.size());
    const auto roll = below(100);
    if (roll < 28)
      read(who);
    else if (roll < 56)
      change(who);
    else if (roll < 61)
      add_or_remove(who);
    else if (roll < 78)
      save_or_start_again(who);
    else if (roll < 95)
      write_directly();
    else
      roll_back(who);
    REQUIRE(stored() == rows_);
  }

private:
  using table = std::map<std::int64_t, json::value>;

  std::size_t below(std::size_t count) { return random_() % count; }
  std::int64_t any_key() { return highest_ - static_cast<std::int64_t>(below(2)); }

  table stored() const {
    table all;
    for (auto& row : db_.entity("Account").load(R"({"include": {"tags": true}})"_json).rows) {
      set_tags(row, tags_of(row));
      row.as_object().erase("rev");
      all[row.at("id").as_int64()] = row;
    }
    return all;
  }

  json::value new_account() {
    auto account =
        R"({"balance": 100, "list": [], "limits": {"day": 0, "week": 0}, "tags": ["a"]})"_json;
    account.as_object()["born"] = ++births_;
    return account;
  }

  void allocate() {
    auto account = new_account();
    const auto key = db_.collection("Account").insert(account).as_int64();
    REQUIRE(key > highest_);
    account.as_object()["id"] = highest_ = key;
    rows_[key] = account;
  }

  void disturb(std::int64_t key, const client* except = nullptr) {
    for (auto& one : clients_)
      if (&one != except && one.copies.contains(key)) one.disturbed.insert(key);
  }

  edit any_edit(bool with_tags, bool has_all_tags) {
    const auto amount = static_cast<std::int64_t>(1 + below(2));
    const auto add_to = [&](const std::string& path) {
      return edit{path, [=](json::value& row) { row.at_pointer(path).as_int64() += amount; }};
    };
    const auto& tag = tags.at(below(tags.size()));
    switch (below(with_tags ? 6 : 4)) {
      case 0: return add_to("/balance");
      case 1: return add_to("/limits/day");
      case 2: return add_to("/limits/week");
      case 3:
        return {"/list", [=](json::value& row) {
                  auto& list = row.at("list").as_array();
                  list.insert(list.begin(), amount);
                }};
      default: break;
    }
    // Who has seen all the tags may choose among them. Who has not can only add one.
    return {"/tags", [=](json::value& row) {
              auto all = tags_of(row);
              if (has_all_tags && !all.empty()) all.erase(all.begin());
              all.insert(tag);
              set_tags(row, all);
            }};
  }

  void read(std::size_t who) {
    static const std::array specs{
        "{}"_json, R"({"include": {"tags": true}})"_json, R"({"include": {"tags": true}})"_json,
        R"({"include": {"tags": {"where": {"$gt": ["$it.name", "b"]}}}})"_json};
    const auto key = any_key();
    const auto kind = below(specs.size());
    auto& own = clients_.at(who);
    if (const auto found = units_.at(who)->get("Account", key, specs.at(kind)))
      own.copies[key].push_back({*found, kind < 3});
    own.has_filtered |= kind == 3;
    if (in_doomed_transaction_) own.disturbed.insert(key);
  }

  // An edit whose result is what another read showed cannot be told from no edit at all.
  static bool gives_what_was_read(const json::value& edited, const std::vector<copy>& all,
                                  const std::string& path) {
    return std::ranges::any_of(all, [&](const copy& other) {
      if (path != "/tags") return other.document.at_pointer(path) == edited.at_pointer(path);
      return other.document.as_object().contains("tags") &&
             tags_of(other.document) == tags_of(edited);
    });
  }

  void change(std::size_t who) {
    auto& own = clients_.at(who);
    const auto key = any_key();
    if (!own.copies.contains(key)) return;
    const auto& all = own.copies.at(key);
    const auto earlier = own.pending.find(key);
    const bool is_first = earlier == own.pending.end();
    if (!is_first && earlier->second.kind != pending_change::update) return;
    const auto& source = below(3) == 0 ? all.at(below(all.size())) : all.back();
    auto next =
        is_first ? pending_change{source.document.at("born"), source.document} : earlier->second;
    const auto wanted =
        any_edit(is_first && next.document.as_object().contains("tags"), source.has_all_tags);
    wanted.apply(next.document);
    if (gives_what_was_read(next.document, all, wanted.path)) return;
    next.edits.push_back(wanted);
    try {
      units_.at(who)->put("Account", next.document);
      own.pending.insert_or_assign(key, next);
    } catch (const error& refusal) {
      REQUIRE(refusal.id() == "MR2003");
      REQUIRE((all.size() > 1 || own.has_filtered));
    }
  }

  void add_or_remove(std::size_t who) {
    auto& own = clients_.at(who);
    const auto key = any_key();
    if (own.pending.contains(key)) return;
    if (own.copies.contains(key)) {
      const auto& latest = own.copies.at(key).back().document;
      units_.at(who)->remove("Account", key);
      own.pending[key] = {latest.at("born"), latest, {}, pending_change::removal};
    } else if (!rows_.contains(key)) {
      auto account = new_account();
      account.as_object()["id"] = key;
      units_.at(who)->add("Account", account);
      own.pending[key] = {account.at("born"), account, {}, pending_change::insert};
      own.copies[key] = {{account, true}};
    }
  }

  // Runs the unit's changes on the model, and returns whether it saved.
  bool save(std::size_t who) {
    auto& own = clients_.at(who);
    try {
      units_.at(who)->save();
    } catch (const error& refusal) {
      INFO(refusal.what());
      REQUIRE((refusal.id() == "JD2040" || refusal.id() == "JD2001"));
      REQUIRE(std::ranges::any_of(
          own.pending, [&](const auto& one) { return own.disturbed.contains(one.first); }));
      ++seen_.refused;
      return false;
    }
    for (const auto& [key, change] : std::exchange(own.pending, {})) {
      REQUIRE(rows_.contains(key) == (change.kind != pending_change::insert));
      auto& row = rows_.emplace(key, change.document).first->second;
      REQUIRE(row.at("born") == change.born);
      for (const auto& one : change.edits) one.apply(row);
      seen_.merged += row.at("balance") != change.document.at("balance") ? 1 : 0;
      ++seen_.saved;
      disturb(key, &own);
      own.copies.erase(key);
      if (change.kind == pending_change::removal) {
        for (const auto* member : {"balance", "list", "limits"})
          REQUIRE(row.at(member) == change.document.at(member));
        rows_.erase(key);
      } else {
        read_back(who, key);
      }
    }
    return true;
  }

  void read_back(std::size_t who, std::int64_t key) {
    const auto found = units_.at(who)->get("Account", key, R"({"include": {"tags": true}})"_json);
    clients_.at(who).copies[key] = {{*found, true}};
  }

  void save_or_start_again(std::size_t who) {
    if (save(who)) return;
    auto& own = clients_.at(who);
    for (const auto& entry : std::exchange(own.pending, {})) {
      units_.at(who)->discard("Account", entry.first);
      own.copies.erase(entry.first);
      own.disturbed.erase(entry.first);
    }
  }

  void write_directly() {
    const auto key = any_key();
    const auto accounts = db_.collection("Account");
    const auto roll = below(12);
    if (roll == 0) return allocate();
    disturb(key);
    if (roll < 3 || !rows_.contains(key)) {
      accounts.remove(key);
      rows_.erase(key);
      if (roll == 1) return;
      auto& anew = rows_[key] = new_account();
      anew.as_object()["id"] = key;
      accounts.insert(anew);
    } else if (roll < 6) {
      const auto& tag = tags.at(below(tags.size()));
      const json::value link{{"Account_key", key}, {"Tag_key", tag}};
      auto all = tags_of(rows_.at(key));
      if (all.insert(tag).second)
        db_.collection("Account_Tag").insert(link);
      else if (all.erase(tag) > 0)
        db_.collection("Account_Tag").remove(link);
      set_tags(rows_.at(key), all);
    } else {
      any_edit(false, false).apply(rows_.at(key));
      accounts.put(rows_.at(key));
    }
  }

  void roll_back(std::size_t who) {
    struct undo {};
    const auto rows = rows_;
    const auto highest = highest_;
    auto& own = clients_.at(who);
    try {
      db_.transaction([&] {
        in_doomed_transaction_ = true;
        if (below(2) == 0) write_directly();
        if (below(2) == 0) read(who);
        const auto before_save = own;
        if (save(who) && !before_save.pending.empty()) ++seen_.rolled_back;
        own = before_save;
        throw undo{};
      });
    } catch (const undo&) {
      in_doomed_transaction_ = false;
      rows_ = rows;
      highest_ = highest;
    }
  }

  std::mt19937 random_;
  tally& seen_;
  store db_;
  std::array<std::optional<unit_of_work>, 3> units_;
  std::array<client, 3> clients_;
  table rows_;
  std::int64_t highest_ = 0;
  std::int64_t births_ = 0;
  bool in_doomed_transaction_ = false;
};

}  // namespace

TEST_CASE("random saves each equal a serial order, or are refused") {
  const bool versioned = GENERATE(false, true);
  tally seen;
  for (std::uint32_t seed = 1; seed <= setting("MILLRACE_UNIT_SEEDS", 40); ++seed) {
    const temp_dir dir;  // A file has connections for reading, which memory has not.
    const options settings{.path = seed % 2 == 0 ? dir / "db" : "",
                           .durability = durability::normal};
    world run{seed, versioned, settings, seen};
    for (int step = 0; step < 250; ++step) {
      INFO("versioned " << versioned << ", seed " << seed << ", step " << step);
      run.step();
    }
  }
  CHECK(seen.saved > 100);
  CHECK(seen.refused > 100);
  CHECK(seen.rolled_back > 10);
  CHECK((seen.merged > 0) == !versioned);
}
