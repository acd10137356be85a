#pragma once

#include "engine/query/operators/operator.hpp"
#include "engine/query/time/moment.hpp"

namespace millrace::query {

/// The RFC 3339 value at operand `i`, or nothing if the operand is empty.
std::optional<moment> moment_operand(const operands& args, std::size_t i);

/// Throws JQ2001 at operand `i` unless `value` has the halves that are needed.
void require_halves(const operands& args, std::size_t i, const moment& value, bool date, bool time);

item format_date(const operands& args);
std::any prepare_date_format(std::span<const expr> args);

item time_bucket(const operands& args);
std::any prepare_time_bucket(std::span<const expr> args);

}  // namespace millrace::query
