#pragma once

#include "millrace/simulation.hpp"

// Scenarios for a store's files. Each needs the file to itself, so none can be a workload.
namespace millrace::app {

/// Two processes write back to back. Neither may starve the other.
void exercise_turns(simulation& sim);
/// One process writes enough for many checkpoints, which must lose nothing and bound the WAL.
void exercise_checkpoints(simulation& sim);
/// One process migrates the file while another writes to it.
void exercise_migration(simulation& sim);
/// Between crashes, an operator restores backups, puts old copies back, and cuts the WAL short.
void exercise_recovery(simulation& sim);

}  // namespace millrace::app
