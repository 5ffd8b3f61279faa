#!/usr/bin/env bash
# Sets up, builds, and runs the tests through CTest; with --all, the slow ones too.
# Other arguments go to CMake, as in: tools/test.sh --all -DSEA_WERROR=ON
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/.."

preset=default for_cmake=()
for argument; do
  if [[ $argument == --all ]]; then preset=all; else for_cmake+=("$argument"); fi
done

tools/setup.sh build test cluster || echo "test: going on, in case what is missing is installed some other way" >&2
cmake --preset default -DSEA_TESTS=ON "${for_cmake[@]}"
cmake --build --preset default
ctest --preset "$preset" --no-tests=error --parallel "${CTEST_PARALLEL_LEVEL:-$(nproc)}"
