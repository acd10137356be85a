#!/usr/bin/env bash
# Fails if a folder includes what docs/architecture.md does not let it use.
set -euo pipefail
cd "$(dirname "$0")/.."
status=0

# FOLDER, and a pattern for the start of each path that it may not include.
forbid() {
  ! grep -rnP --include='*.[ch]pp' "^#include [\"<]($2)" "$1" || status=1
}

# The program and the config may also use the engine's helpers for JSON, schemas, text and spooling.
store='engine/(?!json/|schema/|select/compile|planner/predicate_syntax|missing|spool|text|on_exit|overloaded)|cdc/|jobs/|actors/|sqlite3'
forbid include 'engine/|cdc/|jobs/|actors/|config/|app/|caf/|nats/|sqlite3|valijson/'
forbid engine 'cdc/|jobs/|actors/|config/|app/|caf/|nats/|thread>'
forbid cdc 'jobs/|actors/|config/|app/|caf/|nats/|thread>'
forbid jobs 'actors/|config/|app/|caf/|nats/|thread>'
forbid actors 'config/|app/|nats/'
forbid config "$store|app/|caf/|nats/"
forbid app "$store|caf/"

# The SQL for documents and queries comes from the dialect, in engine/sqlite.
! grep -rnP '^[^/]*"[^"]*\b(SELECT|FROM|WHERE|UPDATE|AND|OR|NULL|LIMIT)\b' \
  engine/{collection,load,planner,work} || status=1
exit $status
