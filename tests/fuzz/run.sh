#!/usr/bin/env bash
# Usage: run.sh FUZZER SECONDS [PARSER...]. The corpus and any findings stay beside the fuzzer.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
fuzzer=$(realpath "$1")
seconds=$2
shift 2
(($#)) || set -- $(cut -d' ' -f1 "$here/seeds.txt" | uniq)
mkdir -p "$(dirname "$fuzzer")/../fuzz" && cd "$_"

# The words of the languages, as the manual has them.
grep -ohE '`\$?[A-Za-z_-]+' "$here"/../../docs/{operators,queries,schemas,entities,configuration}.md |
  tr -d '`' | sort -u | sed 's/.*/"&"/' >words
while read -r parser seed; do
  mkdir -p "$parser"
  printf %b "$seed" >"$parser/seed-$(cksum <<<"$seed" | cut -d' ' -f1)"
done <"$here/seeds.txt"

fuzz() {
  if MILLRACE_FUZZ=$1 "$fuzzer" -max_total_time="$seconds" -timeout=10 -dict=words \
    -artifact_prefix="$1-" "$1" 2>"$1.log"; then
    echo "$1: $(tail -1 "$1.log")"
  else
    echo "$1: a finding; see $PWD/$1.log" && return 1
  fi
}
export -f fuzz
export fuzzer seconds
printf '%s\n' "$@" | xargs -P "$(nproc)" -n 1 bash -c 'fuzz "$1"' fuzz
