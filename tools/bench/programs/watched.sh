#!/usr/bin/env bash
# slices.sh, with an inotify watch on its log and an idle Go program beside it, as under a workflow engine.
touch out/progress
tail -F --pid $$ -s 0.01 out/progress > /dev/null &
coproc mlr --csv cat
# shellcheck source=tools/bench/programs/slices.sh
source "${0%/*}/slices.sh"
