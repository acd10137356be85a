#pragma once

#include "app/commands/output.hpp"
#include "app/input/digits.hpp"
#include "app/input/text_input.hpp"
#include "millrace/store.hpp"

namespace millrace::app {

/// Runs each line of `input` as a transaction, many at once so that they share commits. Writes each
/// answer, or `{"error"}`, in order and as soon as it is durable. If any line was refused, ends by
/// throwing the first refusal. Another thread uses `digits` until it returns.
void apply_lines(const store& db, text_input& input, digit_check& digits, output& out);

}  // namespace millrace::app
