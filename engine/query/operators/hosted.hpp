#pragma once

#include "engine/query/operators/operator.hpp"

// Calls into code that the host supplies. Each call keeps its own copy of that code.
namespace millrace::query {

/// A call of a registered operator, to which the caller adds the operands.
call registered_call(const std::string& name, const query_operator& entry);

/// `$call`.
call function_call(const std::string& name, const query_function& function, std::vector<expr> args);

/// `$valid` and `$assert`.
call valid_call(expr tested, validator check);
call assert_call(expr tested, validator check);

}  // namespace millrace::query
