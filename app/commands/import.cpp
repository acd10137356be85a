#include "app/commands/import.hpp"

#include <fmt/format.h>

#include "app/commands/read_ahead.hpp"
#include "app/input/keyed.hpp"
#include "config/files.hpp"
#include "engine/spool.hpp"

namespace millrace::app {
namespace {

// The records of one piece of the file.
struct piece {
  std::vector<record> records;
  std::optional<double> fraction;
};

constexpr std::size_t pieces_ahead = 2;

// A document to insert, and the key that the file gives it.
struct insertion {
  place start;
  json::value document;
  std::optional<json::value> key;

  json::value packed() && {
    json::array parts{start.line, start.item};
    parts.push_back(std::move(document));
    if (key) parts.push_back(*std::move(key));
    return parts;
  }

  static insertion unpack(json::array& parts) {
    return {{parts[0].to_number<std::uint64_t>(), parts[1].to_number<std::uint64_t>()},
            std::move(parts[2]),
            parts.size() > 3 ? std::optional{std::move(parts[3])} : std::nullopt};
  }
};

// Inserts on the caller's thread, which alone can join its transaction, while another one parses.
class importer {
public:
  importer(const store& db, text_input& input, const import_request& request)
      : db_{db},
        target_{db.collection(request.collection)},
        schema_{target_.schema()},
        input_{input},
        request_{request},
        pieces_{input, pieces_ahead, [this](const auto& send) { parse(send); }} {}

  /// Waits for the next record, and returns whether there is one.
  bool has_more() {
    if (next_ < piece_.records.size()) return true;
    if (request_.on_progress) request_.on_progress({taken_, piece_.fraction});
    piece_ = pieces_.next().value_or(piece{});
    next_ = 0;
    return !piece_.records.empty();
  }

  /// Commits a batch, and returns the total so far.
  std::uint64_t commit_batch() {
    if (input_.may_wait())
      gather_and_commit();
    else
      db_.transaction([&] { for_batch([&](const insertion& next) { insert(next); }); });
    return taken_;
  }

  /// Complete once `has_more` is false.
  const std::vector<std::string>& notes() const { return notes_; }

private:
  void parse(const read_ahead<piece>::sender& send) {
    notes_ = read_records(
        input_, target_.schema(), request_.file,
        [&](std::vector<record> records) { send({std::move(records), input_.fraction_read()}); });
  }

  // Reads the whole batch before the transaction starts, so that other writers do not wait on a
  // slow pipe. Each document is validated as it arrives, so that most faults show early.
  void gather_and_commit() {
    spool gathered;
    for_batch([&](insertion& next) {
      at_place(next, [&] { target_.validate(next.document); });
      gathered.add(std::move(next).packed());
    });
    auto batch = std::move(gathered).finish();
    db_.transaction([&] {
      for (auto& item : batch) insert(insertion::unpack(item.as_array()));
    });
  }

  template <class Action>
  void for_batch(const Action& action) {
    for (std::uint64_t count = 0; count != request_.batch && has_more(); ++count, ++taken_) {
      auto& [start, item] = piece_.records[next_++];
      auto key = target_.allocates_keys() ? take_key(item, schema_) : std::nullopt;
      if (request_.new_keys) key.reset();
      insertion next{start, std::move(item), std::move(key)};
      action(next);
    }
  }

  void insert(const insertion& next) const {
    at_place(next, [&] {
      if (next.key)
        insert_under(*next.key, next.document);
      else
        target_.insert(next.document);
    });
  }

  json::value insert_under(const json::value& key, const json::value& document) const {
    try {
      // A CSV cell is text, even where keys are numbers.
      return target_.insert(document, key.is_string() ? target_.parse_key(key.get_string()) : key);
    } catch (const error& failure) {
      if (failure.code() != errc::key_exists && failure.code() != errc::bad_key) throw;
      const auto cause = failure.reason().substr(0, failure.reason().find("; "));
      throw error{failure.code(), cause + "; to ignore each _key, pass --new-keys",
                  failure.details()};
    }
  }

  template <class Action>
  void at_place(const insertion& next, const Action& action) const {
    try {
      action();
    } catch (const error& failure) {
      throw located(failure, next.start.in(input_.name()));
    }
  }

  const store& db_;
  collection target_;
  shape schema_;
  text_input& input_;
  const import_request& request_;
  piece piece_;
  std::size_t next_ = 0;
  std::uint64_t taken_ = 0;
  std::vector<std::string> notes_;
  read_ahead<piece> pieces_;
};

}  // namespace

std::vector<std::string> import_documents(const store& db, text_input& input,
                                          const import_request& request, output& out) {
  importer work{db, input, request};
  std::uint64_t committed = 0;
  log_position position = 0;
  try {
    while (work.has_more()) committed = work.commit_batch();
    // On the writer's connection, since there may be no descriptor left for a reader's.
    position = db.transaction([&] { return db.position(); });
  } catch (const error& failure) {
    if (committed == 0) throw;
    throw error{
        failure.code(),
        fmt::format("{} (earlier batches imported the first {})", failure.reason(), committed),
        failure.details()};
  }
  out.write(json::object{
      {"collection", request.collection}, {"imported", committed}, {"position", position}});
  return work.notes();
}

}  // namespace millrace::app
