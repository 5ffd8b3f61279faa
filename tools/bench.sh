#!/usr/bin/env bash
# Sets up, builds, and runs the benchmark in tools/bench. For the options, run: tools/bench.sh --help
set -euo pipefail
root=$(dirname "$(dirname "$(readlink -f "$0")")")

build() (
  cd "$root"
  tools/setup.sh build bench || echo "bench: going on, in case what is missing is installed some other way"
  # A first build leaves out the tests and what they need. An existing one keeps its settings.
  options=()
  [[ -e build/build.ninja ]] || options=(-DSEA_TESTS=OFF)
  cmake --preset default --log-level=WARNING "${options[@]}" > /dev/null
  cmake --build --preset default
)

case " $* " in
  *" -h "* | *" --help "* | *" --from-json"* | *" --sea"[\ =]*) ;;
  *) build >&2 ;;
esac

# The distribution's own Python is the one that has its NumPy package.
python=python3
if /usr/bin/python3 -c 'import numpy' 2> /dev/null; then python=/usr/bin/python3; fi
exec "$python" -B "$root/tools/bench" "$@"
