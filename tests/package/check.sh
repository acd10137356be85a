#!/usr/bin/env bash
# Uses Millrace as another project would. Fetching builds the library again, so ctest leaves it out.
# usage: check.sh installed BUILD_FOLDER | fetched GIT_URL
set -euo pipefail
source=$(realpath "$(dirname "$0")/../..")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp "$source/tests/package/CMakeLists.txt" "$source/examples/quickstart/main.cpp" "$scratch"

if [[ $1 == installed ]]; then
  cmake --install "$2" --prefix "$scratch/first" >/dev/null
  mv "$scratch/first" "$scratch/moved"
  program=$scratch/moved/bin/millrace
  if { ldd "$program" && cat "$scratch"/moved/lib*/cmake/millrace/*; } | grep -F "$source/"; then
    echo "The package points back into the checkout." >&2 && exit 1
  fi
  MILLRACE=$program "$scratch/moved/share/doc/millrace/examples/flights/run.sh" | grep '5000 flights'
  option=-DCMAKE_PREFIX_PATH=$scratch/moved
else
  option=-DMILLRACE_GIT_URL=$2
fi

cd "$scratch"
cmake -G Ninja -B build "$option" >/dev/null
cmake --build build --parallel "$(nproc)" >build.log || { cat build.log && exit 1; }
build/shop | grep '"total":47.5'

# Installing changes where a program looks for its libraries, and it must still find our SQLite.
cmake --install build --prefix "$scratch/shop" >/dev/null
rm -rf build
cd shop
bin/shop | grep '"total":47.5'
