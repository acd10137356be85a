#include "app/server/serve.hpp"

#include <future>

#include "app/server/admission.hpp"
#include "app/server/listener.hpp"
#include "engine/on_exit.hpp"
#include "engine/text.hpp"

namespace millrace::server {

void serve(const store& db, const config& settings, const app::work_options& options,
           const std::stop_token& stop, const announcer& announce) {
  const auto& limits = settings.server.limits;
  const keyring keys{settings.server, db};
  listener http{settings.server.listen, limits};

  const auto shared = std::make_shared<service>(db);
  shared->settings = settings.server;
  shared->name = valid_utf8(settings.store.path.filename().string());
  shared->offload = http.pool();
  shared->turns = std::make_shared<fair_share>(http.pool());
  shared->connections = [&http] { return http.connections(); };
  shared->requests =
      std::make_shared<quota>("requests in progress", limits.requests, limits.requests_per_caller);
  shared->bodies = std::make_shared<quota>("bytes of large requests", std::size_t{64} << 20,
                                           std::max<std::size_t>(limits.body_bytes, 8 << 20));
  shared->subscriptions = std::make_shared<quota>("subscriptions", limits.subscriptions,
                                                  limits.subscriptions_per_caller);
  // This starts the thread that answers writes, while there is sure to be room for one.
  (void)shared->health->check();
  auto check = make_request_handler(shared, keys);
  announce(http.url(), keys.made_token());

  // Whichever ends first stops the other.
  std::stop_source stopping;
  const auto stop_both = [&] { stopping.request_stop(); };
  const std::stop_callback on_stop{stop, stop_both};
  auto working = std::async(std::launch::async, [&] {
    const on_exit then{stop_both};
    app::work(db, settings, options, stopping.get_token());
  });
  const on_exit then{stop_both};
  http.run(std::move(check), stopping.get_token(), options.grace);
  working.get();
}

}  // namespace millrace::server
