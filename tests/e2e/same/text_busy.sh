# shellcheck shell=bash
# A running program cannot be written, one that is open to write cannot run, and a closed one runs at once.
mkdir bin; cp /bin/cat bin/tool; mkfifo "$OUTSIDE/pipe"
bin/tool "$OUTSIDE/pipe" & exec 4> "$OUTSIDE/pipe"
cp /bin/true bin/tool 2>&1 || true
python3 -c '
import os
for call in (lambda: os.truncate("bin/tool", 0), lambda: os.open("bin/tool", os.O_RDWR), lambda: os.open("bin/tool", 0)):
    try:
        print(bool(call()))
    except OSError as error:
        print(error.strerror)'
exec 4>&-; wait; cmp bin/tool /bin/cat; cp /bin/true bin/tool

cp /bin/true bin/other; exec 3>> bin/other; (bin/other && echo ran) 2>&1 | sed 's/.*: //'; exec 3>&-
bin/other && echo ran
for _ in {1..10}; do cp /bin/true bin/again; bin/again; cp /bin/false bin/again; bin/again && echo stale; done; echo ended
