#include "app/server/listener.hpp"

#include <atomic>
#include <unordered_set>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <fmt/format.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "engine/text.hpp"

namespace millrace::server {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using namespace std::chrono_literals;
using asio::ip::tcp;
using boost::system::error_code;
using executor = asio::io_context::executor_type;
using socket_type = tcp::socket::rebind_executor<executor>::other;
using timer_type = asio::steady_timer::rebind_executor<executor>::other;
using std::chrono::steady_clock;

constexpr std::size_t pool_threads = 8;
constexpr std::uint32_t most_header_bytes = 32 << 10;
constexpr std::size_t read_bytes = 16 << 10;
// Connections past the limit are accepted only to be told so.
constexpr std::size_t spare_connections = 128;
constexpr std::size_t spare_descriptors = 256;
constexpr int stream_buffer_bytes = 128 << 10;
constexpr auto heartbeat_interval = 15s;
constexpr auto linger = 2s;

// Raises the limit on descriptors as far as it goes, and leaves the store some.
std::size_t affordable_connections(std::size_t wanted) {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  const auto spare =
      std::min<rlim_t>(spare_connections + spare_descriptors, files.rlim_max / 4 * 3);
  return std::min<std::size_t>(wanted, files.rlim_max - spare);
}

// Asio's own sockets would be inherited by the commands that jobs run. Setting the flag afterwards
// would be too late for one that another thread starts meanwhile.
constexpr int socket_flags = SOCK_CLOEXEC | SOCK_NONBLOCK;

}  // namespace

class connection;

struct listener::state {
  explicit state(const server_limits& bounds) : limits{bounds} {
    limits.connections = affordable_connections(limits.connections);
  }

  void accept();
  void take_client(int descriptor);
  void drain(std::chrono::milliseconds grace);

  server_limits limits;
  // Shared with answers that may come after the listener has gone.
  std::shared_ptr<asio::io_context> io = std::make_shared<asio::io_context>(1);
  std::shared_ptr<asio::thread_pool> pool = std::make_shared<asio::thread_pool>(pool_threads);
  tcp::acceptor::rebind_executor<executor>::other acceptor{io->get_executor()};
  tcp protocol = tcp::v4();
  timer_type pause{io->get_executor()};
  timer_type grace_timer{io->get_executor()};
  request_handler admit;
  std::unordered_set<std::shared_ptr<connection>> open;
  std::atomic<std::size_t> open_count = 0;
  bool draining = false;
};

// One client. Everything here runs on the listener's thread.
class connection : public std::enable_shared_from_this<connection> {
public:
  connection(listener::state& owner, socket_type socket, bool surplus)
      : owner_{owner}, socket_{std::move(socket)}, surplus_{surplus} {}

  void read_head() {
    if (owner_.draining) return close();
    enter(phase::idle, surplus_ ? linger : owner_.limits.client_timeout);
    parser_ = std::make_unique<http::request_parser<http::string_body>>();
    parser_->header_limit(most_header_bytes);
    parser_->body_limit(owner_.limits.body_bytes);
    http::async_read_header(socket_, input_, *parser_, then(&connection::on_head));
  }

  void drain() {
    abandoned_.request_stop();
    if (phase_ == phase::idle || phase_ == phase::streaming) close();
  }

  void close() {
    if (phase_ == phase::closed) return;
    phase_ = phase::closed;
    abandoned_.request_stop();
    closed_.request_stop();
    admitted_ = {};
    events_.reset();
    timer_.cancel();
    std::ignore = socket_.close(ignored_);
    --owner_.open_count;
    if (owner_.open.size() == 1) owner_.grace_timer.cancel();
    owner_.open.erase(shared_from_this());
  }

private:
  enum class phase { idle, busy, streaming, closed };

  // The next step, as a completion handler. One type for all keeps Beast's templates few.
  struct step {
    std::shared_ptr<connection> self;
    void (connection::*call)(error_code);

    void operator()(error_code failure, std::size_t /*bytes*/ = 0) const {
      self->attempt([&] { ((*self).*call)(failure); });
    }
  };

  // A lack of memory ends one connection, and not the server.
  template <class Step>
  void attempt(const Step& next) try {
    if (phase_ != phase::closed) next();
  } catch (const std::bad_alloc&) {
    close();
  }

  step then(void (connection::*call)(error_code)) { return {shared_from_this(), call}; }

  // The same, for a step that another thread starts.
  template <class Value>
  std::function<void(Value)> from_other_thread(void (connection::*call)(Value)) {
    return [io = owner_.io, weak = weak_from_this(), call](Value value) {
      asio::post(*io, [weak, call, value = std::move(value)]() mutable {
        if (const auto self = weak.lock())
          self->attempt([&] { ((*self).*call)(std::move(value)); });
      });
    };
  }

  // The timer is set again only when it fires or the deadline comes closer, not for each request.
  void enter(phase next, steady_clock::duration patience) {
    phase_ = next;
    deadline_ = steady_clock::now() + patience;
    if (!timing_ || std::min(deadline_, until_) < timer_.expiry()) set_timer();
  }

  void set_timer() {
    timing_ = true;
    timer_.expires_at(std::min(deadline_, until_));
    timer_.async_wait(then(&connection::on_timer));
  }

  void on_timer(error_code cancelled) {
    if (cancelled) return;
    timing_ = false;
    const auto now = steady_clock::now();
    if (now >= until_) return close();
    if (now < deadline_) return set_timer();
    if (phase_ != phase::streaming || writing_) return close();
    send_piece(":\n\n");
  }

  std::optional<refusal> refusal_for(error_code failure) const {
    if (failure == http::error::body_limit)
      return refusal{
          413,
          {errc::limit_exceeded, fmt::format("a request may have {} bytes; send less, or raise "
                                             "server.limits.bodyBytes",
                                             owner_.limits.body_bytes)}};
    if (failure == http::error::header_limit)
      return refusal{431, {errc::limit_exceeded, "the URL and headers are too long; use POST"}};
    if (failure) return refusal{400, {errc::bad_input, "this is not HTTP: " + failure.message()}};
    if (surplus_) return refusal{503, {errc::overloaded, "the server has too many connections"}};
    return std::nullopt;
  }

  static bool is_hang_up(error_code failure) {
    return failure == http::error::end_of_stream || failure == http::error::partial_message ||
           (failure && failure.category() != make_error_code(http::error::bad_method).category());
  }

  void on_head(error_code failure) {
    if (is_hang_up(failure)) return close();
    const auto& message = parser_->get();
    request head{.method = std::string{message.method_string()},
                 .target = std::string{message.target()},
                 .has_body = !parser_->is_done(),
                 .abandoned = abandoned_.get_token(),
                 .closed = closed_.get_token()};
    for (const auto& field : message)
      head.headers.emplace_back(ascii_lower(field.name_string()), std::string{field.value()});
    wants_body_ = head.method != "HEAD";
    keeps_alive_ = !failure && !surplus_ && message.version() == 11 && message.keep_alive();
    const bool expects = head.header("expect").has_value();

    auto verdict = owner_.admit(std::move(head), refusal_for(failure));
    if (auto* answer = std::get_if<response>(&verdict)) {
      keeps_alive_ = keeps_alive_ && parser_->is_done();
      return respond(std::move(*answer));
    }
    admitted_ = std::get<admission>(std::move(verdict));
    enter(phase::busy, owner_.limits.client_timeout);
    if (parser_->is_done()) return on_body({});
    if (!expects) return read_body({});
    send("HTTP/1.1 100 Continue\r\n\r\n", {}, &connection::read_body);
  }

  void read_body(error_code failure) {
    if (failure) return close();
    parser_->eager(true);
    if (!parser_->get().body().empty()) input_.reserve(read_bytes);
    http::async_read_some(socket_, input_, *parser_, then(&connection::on_body));
  }

  void on_body(error_code failure) {
    if (is_hang_up(failure)) return close();
    auto refused = failure ? admitted_.refuse(*refusal_for(failure))
                           : admitted_.on_body_read(parser_->get().body().size());
    if (!refused && !parser_->is_done()) return read_body({});
    const auto admitted = std::exchange(admitted_, {});
    if (refused) {
      keeps_alive_ = false;
      return respond(*std::move(refused));
    }
    enter(phase::busy, std::chrono::days{1});  // The store has deadlines of its own.
    if (admitted.waits) watch_for_hang_up();
    admitted.run(std::move(parser_->release().body()), from_other_thread(&connection::respond));
  }

  void watch_for_hang_up() {
    socket_.async_wait(tcp::socket::wait_read, then(&connection::on_readable));
  }

  void on_readable(error_code failure) {
    if (failure == asio::error::operation_aborted) return;
    char next = 0;
    if (::recv(socket_.native_handle(), &next, 1, MSG_PEEK | MSG_DONTWAIT) < 0 && errno == EAGAIN) {
      if (phase_ != phase::idle) watch_for_hang_up();
      return;
    }
    if (phase_ == phase::streaming || (phase_ == phase::busy && socket_.available(ignored_) == 0))
      close();
  }

  void respond(response answer) {
    std::ignore = socket_.cancel(ignored_);
    parser_.reset();
    if (wants_body_ && !owner_.draining) events_ = answer.events;
    keeps_alive_ = keeps_alive_ && !owner_.draining && !answer.events;
    auto head = fmt::format("HTTP/1.1 {} {}\r\n", answer.status,
                            std::string{http::obsolete_reason(http::int_to_status(answer.status))});
    for (const auto& [name, value] : answer.headers)
      head.append(name).append(": ").append(value).append("\r\n");
    if (!answer.events && answer.status != 204 && answer.status != 304)
      head += fmt::format("Content-Length: {}\r\n", answer.body.size());
    head += keeps_alive_ ? "\r\n" : "Connection: close\r\n\r\n";
    if (!wants_body_) answer.body.clear();
    if (events_) return start_stream(head + answer.body, answer);
    enter(phase::busy, owner_.limits.client_timeout);
    send(std::move(head), std::move(answer.body), &connection::on_answered);
  }

  void send(std::string head, std::string body, void (connection::*call)(error_code)) {
    output_ = {std::move(head), std::move(body)};
    const std::array<asio::const_buffer, 2> buffers{asio::buffer(output_[0]),
                                                    asio::buffer(output_[1])};
    asio::async_write(socket_, buffers, then(call));
  }

  void free_output() {
    for (auto& part : output_) std::string{}.swap(part);
  }

  void on_answered(error_code failure) {
    free_output();
    if (failure) return close();
    if (keeps_alive_) return read_head();
    // Closing with input unread would reset the connection, and could lose the answer.
    std::ignore = socket_.shutdown(tcp::socket::shutdown_send, ignored_);
    enter(phase::busy, linger);
    discard_input({});
  }

  void discard_input(error_code ended) {
    if (ended) return close();
    input_.clear();
    socket_.async_read_some(input_.prepare(read_bytes), then(&connection::discard_input));
  }

  void start_stream(std::string head, const response& answer) {
    if (answer.until)
      until_ = steady_clock::now() +
               std::min<steady_clock::duration>(*answer.until - std::chrono::system_clock::now(),
                                                std::chrono::years{1});
    input_.clear();
    input_.shrink_to_fit();
    std::ignore = socket_.set_option(tcp::socket::send_buffer_size{stream_buffer_bytes}, ignored_);
    send_piece(std::move(head));
    watch_for_hang_up();
  }

  void send_piece(std::string piece) {
    writing_ = true;
    enter(phase::streaming, owner_.limits.client_timeout);
    send(std::move(piece), {}, &connection::on_piece_sent);
  }

  void on_piece_sent(error_code failure) {
    writing_ = false;
    free_output();
    if (failure) return close();
    if (!held_.empty()) return send_piece(std::exchange(held_, {}));
    enter(phase::streaming, heartbeat_interval);
    if (!std::exchange(asking_, true)) events_->next(from_other_thread(&connection::on_piece));
  }

  void on_piece(std::optional<std::string> piece) {
    asking_ = false;
    if (!piece) return close();
    if (writing_)
      held_ = *std::move(piece);  // A heartbeat is still being written.
    else
      send_piece(*std::move(piece));
  }

  listener::state& owner_;
  socket_type socket_;
  timer_type timer_{socket_.get_executor()};
  steady_clock::time_point deadline_;
  steady_clock::time_point until_ = steady_clock::time_point::max();
  boost::beast::flat_buffer input_;
  std::unique_ptr<http::request_parser<http::string_body>> parser_;
  admission admitted_;
  std::stop_source abandoned_;
  std::stop_source closed_;
  std::array<std::string, 2> output_;
  std::shared_ptr<event_stream> events_;
  std::string held_;
  error_code ignored_;
  phase phase_ = phase::idle;
  bool surplus_;
  bool timing_ = false;
  bool wants_body_ = true;
  bool keeps_alive_ = false;
  bool writing_ = false;
  bool asking_ = false;
};

void listener::state::accept() {
  const int client = ::accept4(acceptor.native_handle(), nullptr, nullptr, socket_flags);
  const auto again = [this](error_code = {}) {
    if (!draining) accept();
  };
  if (client >= 0) {
    asio::post(*io, again);
    return take_client(client);
  }
  if (errno == EAGAIN) return acceptor.async_wait(tcp::acceptor::wait_read, again);
  pause.expires_after(50ms);  // Out of descriptors, most likely.
  pause.async_wait(again);
}

void listener::state::take_client(int descriptor) {
  socket_type socket{io->get_executor()};
  error_code failure;
  if (socket.assign(protocol, descriptor, failure)) {
    ::close(descriptor);
    return;
  }
  if (open.size() >= limits.connections + std::min(spare_connections, limits.connections)) return;
  std::ignore = socket.set_option(tcp::no_delay{true}, failure);
  const auto client =
      std::make_shared<connection>(*this, std::move(socket), open.size() >= limits.connections);
  open.insert(client);
  ++open_count;
  client->read_head();
}

void listener::state::drain(std::chrono::milliseconds grace) {
  const auto for_each_client = [this](void (connection::*action)()) {
    for (const auto& client : std::vector(open.begin(), open.end())) ((*client).*action)();
  };
  draining = true;
  acceptor.close();
  for_each_client(&connection::drain);
  if (open.empty()) return;
  grace_timer.expires_after(grace);
  grace_timer.async_wait([for_each_client](error_code) { for_each_client(&connection::close); });
}

listener::listener(const listen_address& address, const server_limits& limits) {
  try {
    state_ = std::make_unique<state>(limits);
    const auto found = tcp::resolver{*state_->io}.resolve(
        address.host, std::to_string(address.port), tcp::resolver::numeric_service);
    const auto endpoint = found.begin()->endpoint();
    state_->protocol = endpoint.protocol();
    const int descriptor = ::socket(state_->protocol.family(), SOCK_STREAM | socket_flags, 0);
    if (descriptor < 0) throw boost::system::system_error{errno, boost::system::system_category()};
    state_->acceptor.assign(state_->protocol, descriptor);
    state_->acceptor.set_option(tcp::acceptor::reuse_address{true});
    state_->acceptor.bind(endpoint);
    state_->acceptor.listen();
  } catch (const boost::system::system_error& failure) {
    const auto* remedy = failure.code() == asio::error::no_descriptors
                             ? "raise the limit with `ulimit -n`"
                             : "choose another address with --listen";
    throw error{errc::bad_input,
                fmt::format("cannot listen on {}:{}: {}; {}", valid_utf8(address.host),
                            address.port, failure.code().message(), remedy)};
  }
}

listener::~listener() {
  state_->pool->join();
}

std::string listener::url() const {
  const auto bound = state_->acceptor.local_endpoint();
  const auto host = bound.address().to_string();
  return fmt::format("http://{}:{}", bound.address().is_v6() ? '[' + host + ']' : host,
                     bound.port());
}

offloader listener::pool() const {
  return [pool = state_->pool](std::function<void()> task) { asio::post(*pool, std::move(task)); };
}

std::size_t listener::connections() const {
  return state_->open_count;
}

void listener::run(request_handler admit, const std::stop_token& stop,
                   std::chrono::milliseconds grace) {
  state_->admit = std::move(admit);
  state_->accept();
  const std::stop_callback on_stop{
      stop, [&] { asio::post(*state_->io, [this, grace] { state_->drain(grace); }); }};
  state_->io->run();
  state_->pool->join();
}

}  // namespace millrace::server
