#!/usr/bin/env bash
# Streams flights into a fresh database, and shows the view that follows them.
# usage: [MILLRACE=path/to/millrace] run.sh [FILE [IMPORT OPTIONS...]]
set -euo pipefail

example=$(dirname "${BASH_SOURCE[0]}")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

millrace() {
  command "${MILLRACE:-millrace}" --config "$example/millrace.json" --db "$scratch/flights.db" "$@"
}

# Made-up flights, the same on every run and with any awk.
sample() {
  awk 'function below(n) { seed = seed * 16807 % 2147483647; return seed % n }
  BEGIN {
    seed = 2001
    count = split("ORD DFW ATL LAX PHX STL LAS DEN DTW MSP SFO SEA", airports)
    for (i = 0; i < 5000; i++) {
      from = below(1 + below(count))
      to = (from + 1 + below(count - 1)) % count
      delay = below(40) - 20
      if (below(6) == 0) delay += below(120 + 15 * from)
      printf "{\"origin\":\"%s\",\"destination\":\"%s\",\"distance\":%d,\"delay\":%d}\n",
        airports[from + 1], airports[to + 1], 200 + below(2000), delay
    }
  }'
}

# Lays the view's rows out with the average rounded. A terminal gets only the busiest airports.
show() {
  local most=0
  [[ ! -t 1 ]] || most=20
  awk -v most="$most" -F '^[{]"origin":"|","flights":|,"(average|min|max)":|[}]$' '
    { flights += $3 }
    !most || NR <= most { rows = rows sprintf("%-6s  %7d  %7.2f  %5s  %5s\n", $2, $3, $4, $5, $6) }
    END {
      printf "Delay in minutes by origin: %d flights from %d airports\n\n", flights, NR
      printf "origin  flights  average    min    max\n%s", rows
      if (most && NR > most) printf "... and %d more; pipe this to see them all\n", NR - most
    }'
}

if (($#)); then
  millrace import flights "$@" --batch 1000 >/dev/null
else
  sample | millrace import flights - --batch 1000 >/dev/null
fi
millrace view delay_by_origin >"$scratch/rows"
show <"$scratch/rows"
