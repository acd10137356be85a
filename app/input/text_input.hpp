#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace millrace::app {

/// A file, or standard input for "-", as pieces of UTF-8 with no byte-order mark.
class text_input {
public:
  /// `encoding` is a name that iconv knows. Without one the bytes pass as they are, and whoever
  /// parses them calls `require_utf8`. Throws MR2004 or, for an unknown encoding, MR0001.
  explicit text_input(const std::filesystem::path& file, const std::string& encoding = {});

  /// Waits for more text, and returns what there is without waiting for a full buffer. The text
  /// lasts until the next call, and is empty only at the end.
  std::string_view read();

  /// Runs `pass`, which reads, and then starts again from the beginning. Call it before other
  /// reads. A pipe is first copied to a temporary file.
  void preview(const std::function<void()>& pass);

  /// Makes `read` throw MR2012, now and from here on. Callable from any thread.
  void interrupt() const;

  /// Whether `read` can wait on another program, as with a pipe.
  bool may_wait() const { return size_ == 0; }

  /// The name for messages.
  const std::string& name() const { return name_; }

  /// How much has been read, from 0 to 1, if the size is known.
  std::optional<double> fraction_read() const;

private:
  class descriptor {
  public:
    descriptor(int opened, std::string_view name);
    descriptor(const descriptor&) = delete;
    descriptor& operator=(const descriptor&) = delete;
    ~descriptor();
    int get() const { return number_; }

  private:
    int number_;
  };

  void copy_to_file();
  void fetch(std::string& bytes);
  void fetch_converted();

  std::string name_;
  std::string encoding_;
  descriptor file_;
  descriptor interruption_;
  std::unique_ptr<void, int (*)(void*)> converter_;
  std::string unconverted_;
  std::string text_;
  std::uint64_t size_ = 0;
  std::uint64_t bytes_read_ = 0;
  bool at_start_ = true;
  bool at_end_ = false;
  bool malformed_ = false;
};

/// Throws MR2004, naming `--encoding`, unless `text` is UTF-8.
void require_utf8(std::string_view text);

/// As `require_utf8`, for JSON or a header, where a NUL can only be half of a wider character.
void require_plain_text(std::string_view text);

}  // namespace millrace::app
