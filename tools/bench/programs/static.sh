#!/usr/bin/env bash
# slices.sh, with a static program doing most of the work on files.
for applet in tr mv; do
  eval "$applet() { busybox $applet \"\$@\"; }"
done
# shellcheck source=tools/bench/programs/slices.sh
source "${0%/*}/slices.sh"
