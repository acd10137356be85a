#include "engine/storage/side_file.hpp"

#include <cerrno>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace millrace::sqlite {

int open_side_file(const std::string& database, const char* suffix, int access) {
  struct stat like{};
  if (stat(database.c_str(), &like) != 0) return -1;
  const auto name = database + suffix;
  const mode_t permissions = like.st_mode & DEFFILEMODE;
  const int flags = access | O_CLOEXEC | O_NOFOLLOW;
  const int made = open(name.c_str(), flags | O_CREAT | O_EXCL, permissions);
  if (made < 0) return errno == EEXIST ? open(name.c_str(), flags) : -1;
  fchmod(made, permissions);
  // Only root may give a file away, but a member of a group may share it.
  const auto owner = geteuid() == 0 ? like.st_uid : geteuid();
  [[maybe_unused]] const int refused = fchown(made, owner, like.st_gid);
  return made;
}

}  // namespace millrace::sqlite
