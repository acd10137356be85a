#include "sim/file_system.hpp"

#include <system_error>

#include "sim/node.hpp"

namespace millrace::sim {
namespace {

void fail_if(bool fails, std::errc cause = std::errc::io_error) {
  if (fails) throw std::system_error{make_error_code(cause)};
}

}  // namespace

class simulated_file final : public file_handle {
public:
  simulated_file(node& owner, std::string name, std::shared_ptr<disk_file> file)
      : owner_{owner.share()}, name_{std::move(name)}, file_{std::move(file)} {}
  simulated_file(const simulated_file&) = delete;
  simulated_file& operator=(const simulated_file&) = delete;
  ~simulated_file() override { unlock(); }

  std::size_t read(std::uint64_t offset, std::span<char> into) override {
    fail_if(owner_->io_fails("reading", name_));
    return file_->read(offset, into);
  }

  void write(std::uint64_t offset, std::string_view bytes) override {
    owner_->face_hazards("writing", name_);
    fail_if(owner_->io_fails("writing", name_));
    const bool grows = offset + bytes.size() > file_->bytes().size();
    fail_if(grows && owner_->disk_is_full(), std::errc::no_space_on_device);
    file_->write(offset, bytes, owner_->world().file_clock());
  }

  void sync() override {
    fail_if(!owner_->sync(name_, [&] { file_->sync(); }));
  }

  // A process that crashes loses its locks at once, though its handles close later.
  bool try_lock() override {
    if (!owner_->alive()) return true;  // It need not wait to fail.
    const auto* holder = file_->lock_holder;
    if (holder != nullptr && holder != this && holder->owner_->alive()) return false;
    file_->lock_holder = this;
    return true;
  }

  void unlock() noexcept override {
    if (file_->lock_holder == this) file_->lock_holder = nullptr;
  }

private:
  std::shared_ptr<node> owner_;  // A cursor's temporary file can outlive its store.
  std::string name_;
  std::shared_ptr<disk_file> file_;
};

namespace {

// It has no links, permissions or owners, and every folder exists.
class simulated_file_system final : public file_system {
public:
  simulated_file_system(node& owner, const char* vfs) : owner_{owner}, vfs_{vfs} {}

  const char* vfs() const override { return vfs_; }
  file_time now() override { return owner_.world().file_clock(); }
  std::string absolute(const std::string& path) override { return disk::absolute(path); }

  std::optional<std::string> canonical(const std::string& path) override {
    if (!disk_.find(path)) return std::nullopt;
    return absolute(path);
  }

  bool exists(const std::string& path) override {
    fail_if(!owner_.alive());
    return disk_.find(path) != nullptr;
  }

  std::optional<file_info> info(const std::string& path) override {
    const auto file = disk_.find(path);
    if (!file) return std::nullopt;
    return file->info();
  }

  std::optional<std::uint64_t> free_bytes(const std::string& /*path*/) override {
    return owner_.world().is_disk_full() ? 0 : std::uint64_t{1} << 40;
  }

  std::unique_ptr<file_handle> open(const std::string& path) override {
    auto file = disk_.find(path);
    return file ? std::make_unique<simulated_file>(owner_, path, std::move(file)) : nullptr;
  }

  std::unique_ptr<file_handle> open_side_file(const std::string& database, std::string_view suffix,
                                              file_access /*access*/) override {
    fail_if(!exists(database), std::errc::no_such_file_or_directory);
    return open_or_create(database + std::string{suffix});
  }

  std::unique_ptr<file_handle> create(const std::string& path,
                                      const std::string& /*original*/) override {
    fail_if(exists(path), std::errc::file_exists);
    return open_or_create(path);
  }

  std::unique_ptr<file_handle> create_temporary() override {
    return std::make_unique<simulated_file>(owner_, "a temporary file",
                                            std::make_shared<disk_file>(0, now()));
  }

  void rename(const std::string& from, const std::string& to) override {
    fail_if(owner_.io_fails("renaming", from));
    fail_if(!disk_.rename(from, to), std::errc::no_such_file_or_directory);
  }

  void sync_folder(const std::string& folder) override {
    fail_if(!owner_.sync(folder, [&] { disk_.sync_folder(folder); }));
  }

  void remove(const std::string& path) noexcept override {
    if (disk_.find(path) && !owner_.io_fails("removing", path)) disk_.remove(path);
  }

  void copy_write_permission(const std::string& /*original*/,
                             const std::string& /*path*/) override {}

private:
  std::unique_ptr<file_handle> open_or_create(const std::string& path) {
    return std::make_unique<simulated_file>(owner_, path, disk_.find_or_create(path, now()));
  }

  node& owner_;
  disk& disk_ = owner_.world().files;
  const char* vfs_;
};

}  // namespace

std::unique_ptr<file_system> make_simulated_file_system(node& owner, const char* vfs) {
  return std::make_unique<simulated_file_system>(owner, vfs);
}

}  // namespace millrace::sim
