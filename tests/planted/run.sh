#!/usr/bin/env bash
# Plants each named bug, or all of them, in a scratch copy. Fails unless `millrace sim` passes
# without them, and catches each within 200 seeds.
set -euo pipefail
cd "$(dirname "$0")"
bugs=("$@")
((${#bugs[@]})) || bugs=(*.patch)
cd ../..

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
git ls-files -z --cached --others --exclude-standard | xargs -0 cp --parents -t "$scratch"
[[ ! -e .deps ]] || ln -sfn "$PWD/.deps" "$scratch/.deps"
cd "$scratch"
export CCACHE_BASEDIR=$scratch

build() {
  cmake --build --preset release --parallel "$(nproc)" --target millrace-cli >log 2>&1 ||
    { cat log >&2 && return 1; }
}

# Prints the first of 200 seeds that breaks a check, if any does.
first_failure() {
  build/release/bin/millrace sim --seed 1 --runs 200 2>log | tee runs |
    sed -En '/"ok":false/{s/.*"seed":([0-9]+).*"broken":(.*)\}/seed \1 breaks \2/p;q}' || true
}

cmake --preset release >/dev/null
build
build/release/bin/millrace sim --seed 1 --runs 200 >/dev/null

status=0
for bug in "${bugs[@]%.patch}"; do
  patch --silent --strip=1 --no-backup-if-mismatch <"tests/planted/$bug.patch"
  build
  found=$(first_failure)
  [[ -n $found ]] || status=1
  echo "$bug: ${found:-NOT CAUGHT in $(wc -l <runs) runs}"
  patch --silent --strip=1 --no-backup-if-mismatch --reverse <"tests/planted/$bug.patch"
done
exit $status
