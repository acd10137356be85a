#include "engine/query/planner/scan_plan.hpp"

#include <fmt/format.h>

#include "engine/json/writer.hpp"
#include "engine/query/sql/key.hpp"
#include "engine/text.hpp"

namespace millrace::planner {

void refuse_residual(const evaluator_step& step) {
  query::fail(errc::residual_refused,
              fmt::format("strict refuses {}, because {}; rewrite it, or run without strict",
                          step.construct, step.reason),
              step.doc_path);
}

std::string spell(const member_path& path) {
  if (path == member_path{std::string{select::attached_key}})
    return std::string{select::key_column};
  std::string text = "$";
  for (const auto& step : path) {
    const auto* name = std::get_if<std::string>(&step);
    text += name == nullptr        ? fmt::format("[{}]", std::get<std::int64_t>(step))
            : is_identifier(*name) ? "." + *name
                                   : "[" + to_json(json::value(valid_utf8(*name))) + "]";
  }
  return text;
}

}  // namespace millrace::planner
