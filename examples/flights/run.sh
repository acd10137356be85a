#!/usr/bin/env bash
# Streams flights into a fresh database, and shows the tree of views that follows them.
# The airports come from an airports.csv beside FILE, if there is one.
# usage: [MILLRACE=path/to/millrace] [FLIGHTS_DB=new/file/to/keep] run.sh [FILE [IMPORT OPTIONS...]]
set -euo pipefail

example=$(dirname "${BASH_SOURCE[0]}")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

millrace() {
  command "${MILLRACE:-millrace}" --config "$example/millrace.json" \
    --db "${FLIGHTS_DB:-$scratch/flights.db}" "$@"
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

sample_airports() {
  printf '%s\n' iata,state ORD,IL DFW,TX ATL,GA LAX,CA PHX,AZ STL,MO LAS,NV DEN,CO DTW,MI MSP,MN \
    SFO,CA SEA,WA
}

# Lays a view's rows out with the average rounded. A terminal gets only the busiest.
show() {
  local most=0
  [[ ! -t 1 ]] || most=12
  millrace view "delay_by_$1" >"$scratch/rows"
  awk -v most="$most" -v key="$1" -v keys="$2" -F '^[{]"[a-z]+":"|","flights":|,"(average|min|max|minutes)":|[}]$' '
    { flights += $3 }
    !most || NR <= most { rows = rows sprintf("%-6s  %7d  %7.2f  %5s  %5s\n", $2, $3, $4, $5, $6) }
    END {
      printf "Delay in minutes by %s: %d flights from %d %s\n\n", key, flights, NR, keys
      printf "%-6s  flights  average    min    max\n%s", key, rows
      if (most && NR > most) printf "... and %d more; pipe this to see them all\n", NR - most
    }' "$scratch/rows"
}

airports=$(dirname "${1:-.}")/airports.csv
if (($#)) && [[ -f $airports ]]; then
  millrace import airports "$airports" >/dev/null
else
  sample_airports | millrace import airports - --format csv >/dev/null
fi
if (($#)); then
  millrace import flights "$@" --batch 1000 >/dev/null
else
  sample | millrace import flights - --batch 1000 >/dev/null
fi
show state states
echo
show origin airports
