#include "actors/log/delivery.hpp"

namespace millrace {
struct chunks_arrived {
  log_position after = 0;
  std::vector<chunk_ptr> chunks;
  std::exception_ptr failure;
};
}  // namespace millrace

MILLRACE_MESSAGE(chunks_arrived)

namespace millrace {
namespace {

class shard_actor final : public actor<accepts<demand, chunks_arrived>> {
public:
  shard_actor(caf::actor_config& config, log_feed* feed, shard_filter filter)
      : actor{config, "shard"}, feed_{*feed}, shard_{std::move(filter)} {}

  behavior_type make_behavior() override {
    return {[this](const demand& next) {
              shard_.seek(next.after);
              consumer_ = next.consumer;
              serve();
            },
            [this](chunks_arrived& arrived) { load(std::move(arrived)); }};
  }

  void on_exit() override {
    feed_.forget(reader_);
    consumer_ = nullptr;
  }

private:
  void serve() {
    const auto after = shard_.position();
    if (shard_.has_batch())
      return answer({after, std::make_shared<change_batch>(shard_.take_batch())});
    feed_.request(reader_, after, [to = self(), after](auto chunks, auto failure) {
      tell(to, chunks_arrived{after, std::move(chunks), std::move(failure)});
    });
  }

  void load(chunks_arrived arrived) {
    if (!consumer_ || arrived.after != shard_.position()) return;
    try {
      if (arrived.failure) std::rethrow_exception(arrived.failure);
      if (!arrived.chunks.empty()) shard_.load(std::move(arrived.chunks));
    } catch (...) {
      return answer({.after = arrived.after, .failure = std::current_exception()});
    }
    serve();
  }

  void answer(delivery next) { tell(std::exchange(consumer_, nullptr), std::move(next)); }

  log_feed& feed_;
  log_feed::reader_id reader_ = feed_.new_reader();
  shard shard_;
  consumer_handle consumer_;  // Set while a demand is open.
};

}  // namespace

shard_handle spawn_shard(actor_group& group, log_feed& feed, shard_filter filter) {
  return spawn<shard_actor>(group, false, &feed, std::move(filter));
}

}  // namespace millrace
