#include "app/commands/import.hpp"

#include <fmt/format.h>

#include "app/commands/read_ahead.hpp"
#include "config/files.hpp"

namespace millrace::app {
namespace {

// The records of one piece of the file.
struct piece {
  std::vector<record> records;
  std::optional<double> fraction;
};

constexpr std::size_t pieces_ahead = 2;

// Inserts on the caller's thread, which alone can join its transaction, while another one parses.
class importer {
public:
  importer(collection target, text_input& input, const import_request& request)
      : target_{std::move(target)},
        input_{input},
        request_{request},
        pieces_{input, pieces_ahead, [this](const auto& send) { parse(send); }} {}

  /// Waits for the next record, and returns whether there is one.
  bool has_more() {
    if (next_ < piece_.records.size()) return true;
    if (request_.on_progress) request_.on_progress({inserted_, piece_.fraction});
    piece_ = pieces_.next().value_or(piece{});
    next_ = 0;
    return !piece_.records.empty();
  }

  /// Inserts a batch, and returns the total so far.
  std::uint64_t insert_batch() {
    for (std::uint64_t count = 0; count != request_.batch && has_more(); ++count, ++inserted_)
      insert(piece_.records[next_++]);
    return inserted_;
  }

private:
  void parse(const read_ahead<piece>::sender& send) const {
    read_records(input_, target_.schema(), request_.file, [&](std::vector<record> records) {
      send({std::move(records), input_.fraction_read()});
    });
  }

  void insert(const record& next) const {
    try {
      target_.insert(next.document);
    } catch (const error& failure) {
      throw located(failure, next.start.in(input_.name()));
    }
  }

  collection target_;
  text_input& input_;
  const import_request& request_;
  piece piece_;
  std::size_t next_ = 0;
  std::uint64_t inserted_ = 0;
  read_ahead<piece> pieces_;
};

}  // namespace

void import_documents(const store& db, text_input& input, const import_request& request,
                      output& out) {
  importer work{db.collection(request.collection), input, request};
  std::uint64_t committed = 0;
  log_position position = 0;
  try {
    while (work.has_more()) committed = db.transaction([&] { return work.insert_batch(); });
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
}

}  // namespace millrace::app
