#!/usr/bin/env bash
# Imports the named modules from env/, with its own Python if it has one, so the time is the software's start-up.
set -e
software=${SOFTWARE:-$PWD/env}
export PYTHONDONTWRITEBYTECODE=1
if [[ -d $software/bin ]]; then PATH=$software/bin:$PATH; else export PYTHONPATH=$software; fi
python3 -c 'import importlib, sys
print(*(importlib.import_module(name).__file__.startswith(sys.argv[1]) for name in sys.argv[2:]))' "$software" "$@" > out/found
