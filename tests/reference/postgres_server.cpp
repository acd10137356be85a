#include "tests/reference/postgres_server.hpp"

#include <algorithm>
#include <csignal>
#include <fstream>
#include <sstream>
#include <system_error>
#include <thread>

#include <fcntl.h>
#include <fmt/format.h>
#include <grp.h>
#include <libpq-fe.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

namespace millrace::reference {
namespace {

// PostgreSQL refuses to run as root, so it then runs as the user `nobody`.
constexpr uid_t nobody = 65534;

std::filesystem::path program_named(const char* name) {
  return std::filesystem::path{MILLRACE_SOURCE_DIR} / ".deps/postgres/bin" / name;
}

bool leave_root() {
  return geteuid() != 0 ||
         (setgroups(0, nullptr) == 0 && setgid(nobody) == 0 && setuid(nobody) == 0);
}

}  // namespace

bool postgres_server::is_installed() {
  return std::filesystem::exists(program_named("initdb"));
}

postgres_server::postgres_server(const server_options& options) {
  auto name = (std::filesystem::temp_directory_path() / "millrace-postgres-XXXXXX").string();
  if (mkdtemp(name.data()) == nullptr) throw std::system_error{errno, std::generic_category()};
  folder_ = name;
  try {
    start(options);
  } catch (...) {
    stop();
    throw;
  }
}

postgres_server::~postgres_server() {
  stop();
}

std::string postgres_server::address() const {
  // The port only names the socket's file. Giving it keeps PGPORT from choosing another.
  return fmt::format("host='{}' port=5432 user=reference dbname=postgres", folder_.string());
}

void postgres_server::start(const server_options& options) {
  if (geteuid() == 0 && chown(folder_.c_str(), nobody, nobody) != 0)
    throw std::system_error{errno, std::generic_category()};
  int status = 1;
  waitpid(spawn({program_named("initdb"), "--pgdata=data", "--username=reference", "--auth=trust",
                 "--no-sync", "--encoding=UTF8", "--locale=C", "--locale-provider=builtin",
                 "--builtin-locale=" + options.locale}),
          &status, 0);
  if (status != 0) fail();

  std::vector<std::string> command{program_named("postgres"), "-D", "data", "-k", folder_};
  command.insert(command.end(), {"--listen_addresses=", "--port=5432", "--timezone=UTC",
                                 "--intervalstyle=iso_8601", "--jit=off"});
  for (const auto& setting : options.settings) command.push_back("--" + setting);
  id_ = spawn(command);
  while (PQping(address().c_str()) != PQPING_OK) {
    if (waitpid(id_, nullptr, WNOHANG) != 0) {
      id_ = 0;
      fail();
    }
    std::this_thread::sleep_for(std::chrono::milliseconds{10});
  }
}

pid_t postgres_server::spawn(std::vector<std::string> command) const {
  std::vector<char*> words(command.size() + 1);
  std::ranges::transform(command, words.begin(), [](auto& word) { return word.data(); });
  const pid_t child = fork();
  if (child < 0) throw std::system_error{errno, std::generic_category()};
  if (child > 0) return child;
  if (chdir(folder_.c_str()) != 0 || !leave_root()) _exit(1);
  const int log = open("log", O_WRONLY | O_CREAT | O_APPEND, 0600);
  dup2(log, STDOUT_FILENO);
  dup2(log, STDERR_FILENO);
  prctl(PR_SET_PDEATHSIG, SIGQUIT);
  execv(words[0], words.data());
  perror(words[0]);
  _exit(1);
}

void postgres_server::fail() const {
  std::ostringstream log;
  log << std::ifstream{folder_ / "log"}.rdbuf();
  throw std::runtime_error{"PostgreSQL did not start:\n" + log.str()};
}

void postgres_server::stop() {
  if (id_ != 0) {
    kill(id_, SIGQUIT);  // This skips the last checkpoint, which nobody would read.
    waitpid(id_, nullptr, 0);
  }
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

}  // namespace millrace::reference
