#!/usr/bin/env bash
# The original Sea's launcher: runs COMMAND... as a line of shell, under the set-up in $SEA_HOME.
# It needs Bash, since other shells drop exported functions such as `module` from the job's environment.
sea=$(dirname -- "$(readlink -f -- "${BASH_SOURCE[0]}")")/sea
# Set-ups often keep a copy of this script in $SEA_HOME/bin.
if [[ ! -x $sea ]] && ! sea=$(type -P sea); then
  echo "sea: error: $0 finds no sea beside it or in PATH; link to the installed script instead of copying it" >&2
  exit 125
fi
exec "$sea" launch -- "$@"
