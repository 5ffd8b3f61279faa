#!/usr/bin/env bash
# Sets up, builds, and runs the tests through CTest; with --all, the slow ones too, and those under TSan.
# Other arguments go to CMake, as in: tools/test.sh --all -DSEA_WERROR=ON
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/.."

preset=default for_cmake=()
for argument; do
  if [[ $argument == --all ]]; then preset=all; else for_cmake+=("$argument"); fi
done

tools/setup.sh build test cluster filesystems ||
  echo "test: going on, in case what is missing is installed some other way" >&2

build_and_test() {
  cmake --preset "$1" -DSEA_TESTS=ON "${for_cmake[@]}"
  cmake --build --preset "$1"
  ctest --preset "$2" --no-tests=error --parallel "${CTEST_PARALLEL_LEVEL:-$(nproc)}"
}

build_and_test default "$preset"
if [[ $preset == all ]]; then build_and_test tsan tsan; fi
