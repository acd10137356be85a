#pragma once

#include <span>
#include <vector>

#include "bench/harness.hpp"

// The documents that peers/orders.mjs generates, byte for byte.
namespace millrace::bench {

inline constexpr std::size_t stored_orders = 100'000;

/// A fixed pseudo-random number below `limit` for each `index`.
std::size_t pick(std::size_t index, std::size_t limit);

std::string order_id(std::size_t index);
std::string customer_id(std::size_t customer);
json::value order_model();
std::vector<json::value> make_orders(std::size_t count);

inline std::int64_t total_of(const json::value& order) {
  return order.at("total").as_int64();
}

/// Transactions that insert a thousand of the orders each.
std::vector<std::vector<operation>> in_thousands(std::span<const json::value> orders);

/// Applies the transactions in order, validating each while the one before it commits.
void apply_all(const store& db, std::span<const std::vector<operation>> transactions);

/// A store that holds the orders.
store open_with(std::span<const json::value> orders, const options& settings);

/// Checks that the store holds exactly these orders, and that validation is on.
void verify_holds(const store& db, std::span<const json::value> orders);

}  // namespace millrace::bench
