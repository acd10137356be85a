#include "engine/posix_file_system.hpp"

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <system_error>

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

namespace millrace {
namespace {

// Passes on the result of a system call, or throws `errno` if the call failed.
template <class Result>
Result checked(Result result) {
  if (result < 0) throw std::system_error{errno, std::generic_category()};
  return result;
}

file_time to_file_time(const timespec& time) {
  return file_time{std::chrono::seconds{time.tv_sec} + std::chrono::nanoseconds{time.tv_nsec}};
}

class posix_file final : public file_handle {
public:
  /// Takes the result of a call that opens a file, and throws if that failed.
  explicit posix_file(int descriptor) : descriptor_{checked(descriptor)} {}
  posix_file(const posix_file&) = delete;
  posix_file& operator=(const posix_file&) = delete;
  ~posix_file() override { close(descriptor_); }

  std::size_t read(std::uint64_t offset, std::span<char> into) override {
    std::size_t done = 0;
    while (done < into.size()) {
      const auto count = checked(TEMP_FAILURE_RETRY(
          pread(descriptor_, &into[done], into.size() - done, static_cast<off_t>(offset + done))));
      if (count == 0) break;
      done += count;
    }
    return done;
  }

  void write(std::uint64_t offset, std::string_view bytes) override {
    for (std::size_t done = 0; done < bytes.size();)
      done += checked(TEMP_FAILURE_RETRY(pwrite(descriptor_, &bytes[done], bytes.size() - done,
                                                static_cast<off_t>(offset + done))));
  }

  void sync() override { checked(fsync(descriptor_)); }

  // Where the file system has no such locks, everyone gets one.
  bool try_lock() override {
    return flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
  }

  void unlock() noexcept override { flock(descriptor_, LOCK_UN); }

private:
  int descriptor_;
};

class posix_file_system final : public file_system {
public:
  explicit posix_file_system(const char* vfs) : vfs_{vfs} {}

  const char* vfs() const override { return vfs_; }
  file_time now() override { return std::chrono::system_clock::now(); }

  std::string absolute(const std::string& path) override { return std::filesystem::absolute(path); }

  std::optional<std::string> canonical(const std::string& path) override {
    std::error_code failed;
    auto found = std::filesystem::canonical(path, failed);
    if (failed) return std::nullopt;
    return found;
  }

  bool exists(const std::string& path) override {
    return std::filesystem::exists(std::filesystem::symlink_status(path));
  }

  std::optional<file_info> info(const std::string& path) override {
    struct stat found{};
    if (stat(path.c_str(), &found) != 0) return std::nullopt;
    return file_info{.size = static_cast<std::uint64_t>(found.st_size),
                     .inode = found.st_ino,
                     .modified = to_file_time(found.st_mtim),
                     .changed = to_file_time(found.st_ctim)};
  }

  std::optional<std::uint64_t> free_bytes(const std::string& path) override {
    std::error_code failed;
    const auto room = std::filesystem::space(path, failed);
    if (failed) return std::nullopt;
    return room.available;
  }

  std::unique_ptr<file_handle> open(const std::string& path) override {
    const int opened = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
    return opened < 0 ? nullptr : std::make_unique<posix_file>(opened);
  }

  std::unique_ptr<file_handle> open_side_file(const std::string& database, std::string_view suffix,
                                              file_access access) override {
    return std::make_unique<posix_file>(open_side_descriptor(database, suffix, access));
  }

  std::unique_ptr<file_handle> create(const std::string& path,
                                      const std::string& original) override {
    mode_t permissions = S_IRUSR | S_IWUSR;
    if (struct stat like{}; stat(original.c_str(), &like) == 0)
      permissions |= like.st_mode & DEFFILEMODE;
    return std::make_unique<posix_file>(
        ::open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, permissions));
  }

  std::unique_ptr<file_handle> create_temporary() override {
    auto path = (std::filesystem::temp_directory_path() / "millrace-XXXXXX").string();
    auto file = std::make_unique<posix_file>(mkostemp(path.data(), O_CLOEXEC));
    remove(path);
    return file;
  }

  void rename(const std::string& from, const std::string& to) override {
    checked(std::rename(from.c_str(), to.c_str()));
  }

  void sync_folder(const std::string& folder) override {
    posix_file{::open(folder.c_str(), O_RDONLY | O_CLOEXEC)}.sync();
  }

  void remove(const std::string& path) noexcept override { unlink(path.c_str()); }

  void copy_write_permission(const std::string& original, const std::string& path) override {
    using std::filesystem::perm_options;
    std::error_code failed;
    const auto allowed = std::filesystem::status(original, failed).permissions();
    if (failed) return;
    std::filesystem::permissions(path, allowed & std::filesystem::perms::owner_write,
                                 perm_options::add | perm_options::nofollow, failed);
  }

private:
  const char* vfs_;
};

}  // namespace

int open_side_descriptor(const std::string& database, std::string_view suffix, file_access access) {
  struct stat like{};
  if (stat(database.c_str(), &like) != 0) return -1;
  const auto path = database + std::string{suffix};
  const mode_t permissions = like.st_mode & DEFFILEMODE;
  const int flags = (access == file_access::read ? O_RDONLY : O_RDWR) | O_CLOEXEC | O_NOFOLLOW;
  const int made = open(path.c_str(), flags | O_CREAT | O_EXCL, permissions);
  if (made < 0) return errno == EEXIST ? open(path.c_str(), flags) : -1;
  fchmod(made, permissions);
  // Only root may give a file away, but a member of a group may share it.
  const auto owner = geteuid() == 0 ? like.st_uid : geteuid();
  [[maybe_unused]] const int refused = fchown(made, owner, like.st_gid);
  return made;
}

std::unique_ptr<file_system> make_posix_file_system(const char* vfs) {
  return std::make_unique<posix_file_system>(vfs);
}

}  // namespace millrace
