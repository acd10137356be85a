#!/usr/bin/env bash
# Runs a NATS cluster of three nodes, three partitions and a hub on this machine, in a scratch folder.
# Usage: run.sh [PATH OF millrace]. With STAY=1 it keeps running, and the hub serves its dashboard.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
millrace=$(realpath "${1:-$(command -v millrace || echo "$here/../../build/release/bin/millrace")}")
PATH=$PATH:/usr/sbin
scratch=$(mktemp -d)
trap 'kill $(jobs -p); wait; rm -r "$scratch"' EXIT
cd "$scratch"
cp "$here/model.json" .

routes=nats://127.0.0.1:16231,nats://127.0.0.1:16232,nats://127.0.0.1:16233
for node in 1 2 3; do
  nats-server --name "node$node" --addr 127.0.0.1 --port "1423$node" --jetstream --store_dir "node$node" \
    --cluster_name example --cluster "nats://127.0.0.1:1623$node" --routes "$routes" --log "node$node.log" &
done

for region in east west north; do
  sed "s/REGION/$region/g" "$here/partition.json" >"$region.json"
  printf '%s\n' id,customer,total o1,ann,20 o2,bob,50 |
    "$millrace" -c "$region.json" import orders - --format csv >/dev/null
  "$millrace" -c "$region.json" work 2>"$region.log" &
done
cp "$here/hub.json" .
"$millrace" -c hub.json work 2>hub.log &

# Each waits until its side of the stream has caught up.
for store in east west north hub; do
  "$millrace" -c "$store.json" work --drain 2>drain.log || { cat drain.log >&2 && exit 1; }
done
echo "Revenue over all three partitions:"
"$millrace" -c hub.json view everywhere --table
test "$("$millrace" -c hub.json query 'select sum(total) as total from everywhere')" = '{"total":210}'

if [[ ${STAY:-} ]]; then
  echo "Write to a partition with: $millrace -c $scratch/east.json apply"
  "$millrace" -c hub.json serve
fi
