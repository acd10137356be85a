#pragma once

#include <random>
#include <set>

#include "millrace/simulation.hpp"

namespace millrace::sim {

/// A generator for one purpose, so that what one part of a run draws never shifts another's.
std::mt19937_64 random_stream(std::uint64_t seed, std::uint64_t purpose, std::uint64_t part = 0);

/// The faults of a seed. Seeds differ in which kinds they use, and in how far apart those strike.
std::vector<planned_fault> draw_faults(std::uint64_t seed, const std::vector<fault>& wanted);

/// Counts each kind's opportunities, and says at which of them it strikes.
class fault_schedule {
public:
  explicit fault_schedule(std::uint64_t seed) : seed_{seed} {}

  void arm(const std::vector<planned_fault>& plan);
  void disarm() { armed_ = false; }
  bool armed() const { return armed_; }

  /// One opportunity. If the fault strikes, returns a generator for its particulars.
  std::optional<std::mt19937_64> strikes(fault kind);

  const std::vector<planned_fault>& struck() const { return struck_; }

private:
  std::uint64_t seed_;
  bool armed_ = false;
  std::set<planned_fault> plan_;
  std::map<fault, std::uint64_t> chances_;
  std::vector<planned_fault> struck_;
};

}  // namespace millrace::sim
