#include "app/input/text_input.hpp"

#include <array>
#include <cerrno>
#include <cstdio>
#include <utility>

#include <fcntl.h>
#include <fmt/format.h>
#include <iconv.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "config/files.hpp"
#include "engine/text.hpp"

namespace millrace::app {
namespace {

constexpr std::size_t piece_bytes = std::size_t{64} << 10;

int open_for_reading(const std::filesystem::path& file) {
  return file == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                     : open(file.c_str(), O_RDONLY | O_CLOEXEC);
}

iconv_t open_converter(const std::string& encoding) {
  if (encoding.empty()) return nullptr;
  auto* converter = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<std::intptr_t>(converter) == -1)
    throw error{errc::bad_option,
                fmt::format("unknown encoding \"{}\"; `iconv -l` lists the names", encoding)};
  return converter;
}

[[noreturn]] void refuse_encoding(std::string_view encoding) {
  throw error{errc::bad_input, fmt::format("the text is not {}; name its encoding with --encoding, "
                                           "such as windows-1252 or utf-16",
                                           encoding)};
}

}  // namespace

text_input::descriptor::descriptor(int opened, std::string_view name) : number_{opened} {
  if (opened < 0) throw file_error("read", name);
}

text_input::descriptor::~descriptor() {
  close(number_);
}

text_input::text_input(const std::filesystem::path& file, const std::string& encoding)
    : name_{file == "-" ? "standard input" : file.string()},
      encoding_{encoding},
      file_{open_for_reading(file), name_},
      interruption_{eventfd(0, EFD_CLOEXEC), name_},
      converter_{open_converter(encoding), iconv_close} {
  struct stat status{};
  if (fstat(file_.get(), &status) != 0) throw file_error("read", name_);
  if (S_ISDIR(status.st_mode)) throw error{errc::bad_input, name_ + " is a folder, not a file"};
  if (S_ISREG(status.st_mode)) size_ = status.st_size;
}

std::string_view text_input::read() {
  text_.clear();
  while (text_.empty() || (at_start_ && byte_order_mark.starts_with(text_))) {
    if (malformed_) refuse_encoding(encoding_);
    if (at_end_) break;
    if (converter_)
      fetch_converted();
    else
      fetch(text_);
  }
  if (std::exchange(at_start_, false)) drop_byte_order_mark(text_);
  return text_;
}

void text_input::preview(const std::function<void()>& pass) {
  if (may_wait()) copy_to_file();
  const auto start = lseek(file_.get(), 0, SEEK_CUR);
  pass();
  if (lseek(file_.get(), start, SEEK_SET) < 0) throw file_error("read", name_);
  if (converter_) iconv(converter_.get(), nullptr, nullptr, nullptr, nullptr);
  bytes_read_ = 0;
  at_start_ = true;
  at_end_ = false;
}

void text_input::copy_to_file() {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> copy{std::tmpfile(), std::fclose};
  bool copied = copy != nullptr;
  for (std::string bytes; copied && !at_end_; bytes.clear()) {
    fetch(bytes);
    copied = std::fwrite(bytes.data(), 1, bytes.size(), copy.get()) == bytes.size();
  }
  if (!copied || std::fseek(copy.get(), 0, SEEK_SET) != 0 ||
      dup3(fileno(copy.get()), file_.get(), O_CLOEXEC) < 0 || lseek(file_.get(), 0, SEEK_SET) < 0)
    throw file_error("keep a temporary copy of", name_);
  size_ = std::exchange(bytes_read_, 0);
  at_end_ = false;
}

void text_input::interrupt() const {
  eventfd_write(interruption_.get(), 1);
}

std::optional<double> text_input::fraction_read() const {
  if (size_ == 0) return std::nullopt;
  return std::min(1.0, static_cast<double>(bytes_read_) / static_cast<double>(size_));
}

// Appends what one read gives, which may be nothing.
void text_input::fetch(std::string& bytes) {
  std::array<pollfd, 2> events{{{file_.get(), POLLIN}, {interruption_.get(), POLLIN}}};
  const bool ready = poll(events.data(), events.size(), -1) > 0;
  if (events[1].revents != 0) throw error{errc::cancelled, "reading was interrupted"};

  std::array<char, piece_bytes> piece;
  const auto size = ready ? ::read(file_.get(), piece.data(), piece.size()) : -1;
  if (size < 0 && (errno == EINTR || errno == EAGAIN)) return;
  if (size < 0) throw file_error("read", name_);
  bytes.append(piece.data(), size);
  bytes_read_ += size;
  at_end_ = size == 0;
}

// The text before a malformed byte is delivered first, so that the error comes at its own line.
void text_input::fetch_converted() {
  fetch(unconverted_);
  if (bytes_read_ == unconverted_.size() && unconverted_.starts_with(byte_order_mark) &&
      !ascii_lower(encoding_).starts_with("utf"))
    throw error{errc::bad_input, "it starts with UTF-8's byte-order mark; leave out --encoding"};
  auto* from = unconverted_.data();
  auto left = unconverted_.size();
  for (int failure = E2BIG; failure == E2BIG;) {
    std::array<char, piece_bytes> piece;
    auto* to = piece.data();
    auto room = piece.size();
    // At the end, a null input flushes the last character, which some encodings hold back.
    const auto result = iconv(converter_.get(), at_end_ ? nullptr : &from, &left, &to, &room);
    failure = result == static_cast<std::size_t>(-1) ? errno : 0;
    malformed_ = failure == EILSEQ || (at_end_ && left > 0);
    text_.append(piece.data(), to);
  }
  unconverted_.erase(0, unconverted_.size() - left);
}

void require_utf8(std::string_view text) {
  while (!text.empty()) {
    const auto width = static_cast<unsigned char>(text.front()) < 0x80 ? 1 : utf8_width(text);
    if (width == 0) refuse_encoding("UTF-8");
    text.remove_prefix(width);
  }
}

void require_plain_text(std::string_view text) {
  require_utf8(text);
  if (text.find('\0') != std::string_view::npos) refuse_encoding("UTF-8 (it holds NUL bytes)");
}

}  // namespace millrace::app
