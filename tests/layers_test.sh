#!/usr/bin/env bash
# Breaks each rule of layers.sh in a copy of the source, and fails unless the check says why.
set -euo pipefail
cd "$(dirname "$0")/.."
check=$PWD/tests/layers.sh
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
cp -r include engine cdc jobs setup actors sim api config app "$copy"
cd "$copy"
"$check" .
status=0

# Adds the line $2 to the file $1, and expects a complaint that matches $3.
refused() {
  mkdir -p "$(dirname "$1")"
  [[ ! -e $1 ]] || cp "$1" original
  echo "$2" >>"$1"
  if said=$("$check" .) || ! grep -q "$3" <<<"$said"; then
    echo "not refused: $2 in $1"
    status=1
  fi
  if [[ -e original ]]; then mv original "$1"; else rm "$1"; fi
}

refused engine/catalog/new.cpp '#include "cdc/log/shard.hpp"' 'may not use log'
refused engine/catalog/new.cpp ' #  include <cdc/log/shard.hpp>' 'may not use log'
refused engine/model/new.cpp '#include "engine/storage/writer.hpp"' 'may not use storage'
refused cdc/delivery/new.cpp '#include "jobs/cron.hpp"' 'may not use jobs'
refused jobs/new.cpp '#include "setup/registration.hpp"' 'may not use setup'
refused cdc/log/new.cpp '#include "cdc/views/define.hpp"' 'may not use views'
refused app/cli/new.cpp '#include "engine/model/model.hpp"' 'may not use model'
refused include/millrace/new.hpp '#include "engine/text.hpp"' 'may not use helpers'

# A header that is allowed cannot bring in one that is not.
refused engine/text.hpp '#include "engine/model/model.hpp"' '^app/.*text.hpp -> engine/model'
refused api/new.cpp '#include "actors/caf.hpp"' '^api/new.cpp -> actors/caf.hpp -> caf/'

for header in caf/actor.hpp sqlite3.h valijson/schema.hpp; do
  refused include/millrace/new.hpp "#include <$header>" 'public may not use <'
done
refused jobs/new.cpp '#include <thread>' 'may not use <thread>'
refused cdc/live/new.cpp 'std::jthread worker;' 'starts no threads'
refused app/server/new.cpp 'detail::completion done;' 'not public'
refused engine/entities/load/new.cpp 'auto sql = "SELECT 1";' 'belongs in the dialect'

refused extras/new.cpp '' 'no row of the table'
refused cdc/extras/new.hpp '' 'no row of the table'
for header in '"../../cdc/log/shard.hpp"' '<./cdc/log/shard.hpp>' '"tests/support/shop.hpp"' HEADER; do
  refused engine/model/new.cpp "#include $header" 'by its path from the top'
done
exit $status
