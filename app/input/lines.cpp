#include "app/input/lines.hpp"

#include <algorithm>

#include <fmt/format.h>

namespace millrace::app {
namespace {

constexpr std::size_t endless_line_bytes = std::size_t{256} << 20;

}  // namespace

error record_too_large(std::string_view advice) {
  return {errc::limit_exceeded,
          fmt::format("a record may take at most {} MiB{}", max_document_bytes >> 20, advice)};
}

void line_splitter::feed(std::string_view text, const handler& on_line) {
  while (!text.empty()) {
    const auto* end = std::ranges::find_if(text, [](char c) { return c == '\n' || c == '\r'; });
    const bool complete = end != text.end();
    const std::string_view part{text.begin(), complete ? end + 1 : end};
    text.remove_prefix(part.size());
    extend(part, on_line);
    if (complete && length_ <= max_record_bytes) on_line({.number = number(), .text = text_});
    if (part.size() > 1) counter_.pass(part.front());
    counter_.pass(part.back());
    if (complete) {
      text_.clear();
      length_ = 0;
    }
  }
}

void line_splitter::finish(const handler& on_line) {
  if (length_ > 0) feed("\n", on_line);
}

void line_splitter::extend(std::string_view part, const handler& on_line) {
  const bool fitted = length_ <= max_record_bytes;
  length_ += part.size();
  if (length_ <= max_record_bytes)
    text_ += part;
  else if (fitted)
    on_line({.number = number(), .too_long = true});
  if (length_ > endless_line_bytes)
    throw record_too_large(fmt::format("; reading stopped after {} MiB with no end of line",
                                       endless_line_bytes >> 20));
}

}  // namespace millrace::app
