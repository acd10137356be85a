#!/usr/bin/env bash
# Fails if a file includes, directly or through other headers, what its layer may not use.
# Usage: tests/layers.sh [ROOT]
set -euo pipefail
tests=$(cd "$(dirname "$0")" && pwd)
cd "${1:-$tests/..}"
status=0

# Every folder but these is checked, so a new one fails until the table has it.
mapfile -t files < <(find . -type d \( -path './.*' -o -path './build*' -o -name node_modules \
  -o -path ./tests -o -path ./bench -o -path ./examples -o -path ./cmake \) -prune \
  -o -type f -regex '.*\.\(c\|cc\|cpp\|h\|hpp\|inc\|ipp\)' -printf '%P\n' | sort)
awk -v table="$tests/layers.txt" -f "$tests/layers.awk" "${files[@]}" || status=1

# Fails with the reason $1 for each line under the folders $3... that matches the pattern $2.
forbid() {
  grep -rnP --include='*.[ch]pp' "$2" "${@:3}" | sed "s|\$|: $1|" | grep . && status=1
  return 0
}

forbid 'SQL for documents and queries belongs in the dialect, in engine/storage/sqlite' \
  '^[^/]*"[^"]*\b(SELECT|FROM|WHERE|UPDATE|AND|OR|NULL|LIMIT)\b' \
  engine/documents engine/entities engine/query/planner
# Other standard headers declare these too, so the table alone would miss them.
forbid 'this layer starts no threads' '\b(std::(j?thread|async)|pthread_create)\b' \
  engine cdc jobs setup
forbid 'millrace::detail is not public' '(^|[^:\w]|millrace::)detail::' app config

exit $status
