#include "engine/catalog/migration/report.hpp"

#include <fmt/format.h>

#include "millrace/error.hpp"

namespace millrace::migrating {

void report::require_no_loss() const {
  std::vector<std::string> losses;
  for (const auto& step : steps)
    if (step.loses_data())
      losses.push_back(fmt::format("\"{}\" would lose {}", step.name, step.detail));
  if (losses.empty()) return;
  throw error{
      errc::data_loss,
      fmt::format("{}. Nothing was changed; to go ahead, allow the loss (--allow-data-loss)",
                  fmt::join(losses, "; "))};
}

}  // namespace millrace::migrating
