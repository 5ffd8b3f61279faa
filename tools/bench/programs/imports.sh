#!/usr/bin/env bash
# imports.sh PYTHON MODULE...: imports from env/, with its own Python if it has one. The time is the start-up's.
set -e
software=${SOFTWARE:-$PWD/env}
export PYTHONDONTWRITEBYTECODE=1
python=$1
shift
if [[ -d $software/bin ]]; then python=$software/bin/$python; else export PYTHONPATH=$software; fi
"$python" -c 'import importlib, sys
print(*(importlib.import_module(name).__file__.startswith(sys.argv[1]) for name in sys.argv[2:]))' "$software" "$@" > out/found
