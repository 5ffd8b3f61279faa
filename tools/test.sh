#!/usr/bin/env bash
# Sets up, builds, and runs every test through CTest. Arguments go to CMake, as in: tools/test.sh -DSEA_WERROR=ON
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/.."

tools/setup.sh build test cluster || echo "test: going on, in case what is missing is installed some other way" >&2
cmake --preset default -DSEA_TESTS=ON "$@"
cmake --build --preset default
ctest --preset default --no-tests=error --parallel "${CTEST_PARALLEL_LEVEL:-$(nproc)}"
