#pragma once

#include <string>
#include <vector>

#include "app/commands/output.hpp"

namespace millrace::app {

/// Prints items as rows, with a column for each member and nothing cut short. It lays out a page of
/// rows at a time, and repeats the heading when the layout changes.
class text_table final : public output {
public:
  /// `before` and `after` go around each page, in the same write.
  explicit text_table(std::string_view before = "", std::string_view after = "")
      : before_{before}, after_{after} {}

  void write(const json::value& item) override;
  void flush() override;

private:
  struct column {
    std::string name;
    std::size_t width = 0;
    bool numeric = true;
    bool operator==(const column&) const = default;
  };
  using row = std::vector<std::string>;

  void place(std::string_view name, const json::value& value);
  std::string heading() const;
  std::string render(const row& cells) const;

  std::string before_;
  std::string after_;
  std::vector<column> columns_;
  std::vector<column> printed_columns_;
  std::vector<row> page_;
  std::size_t page_bytes_ = 0;
};

}  // namespace millrace::app
