#!/bin/sh
# Meters a few events in a scratch folder. Usage: run.sh [PATH OF millrace]
set -eu
here=$(dirname "$(realpath "$0")")
millrace=$(realpath "${1:-$(command -v millrace || echo "$here/../../build/release/bin/millrace")}")
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
cp "$here/millrace.json" "$here/model.json" "$scratch"
cd "$scratch"

# ID, UNITS and WHEN. A repeated id is ignored, so a client may send an event until it is answered.
event() {
  printf '{"op": "insert", "in": "events", "ifExists": "ignore", "doc": '
  printf '{"id": "%s", "tenant": "acme", "units": %s, "occurredAt": "%s"}}\n' \
    "$1" "$2" "$(date -u -d "$3" +%FT%TZ)"
}

echo '{"id": "acme", "quota": 100}' | "$millrace" import tenants - >/dev/null
now=$(date -u +%FT%TZ)
{
  event e1 60 "$now"
  event e1 60 "$now"
  event e2 70 "$now"
  event e3 5 "$now"
  event late 8 "3 days ago"
} | "$millrace" apply >/dev/null

echo "An event from before the last 30 days is refused:"
if event ancient 1 "40 days ago" | "$millrace" apply; then exit 1; fi

"$millrace" work --drain
for view in hourly monthly; do
  printf '\n%s:\n' "$view"
  "$millrace" view "$view" --table
done
printf '\nalerts:\n'
cat alerts.jsonl
test "$(wc -l <alerts.jsonl)" -eq 1
