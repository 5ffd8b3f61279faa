#!/bin/sh
# A Bash that runs in Sea, for workflow engines that let you choose each task's shell.
exec sea run -- bash -euo pipefail "$@"
