#!/bin/sh
# A Bash that runs in Sea, for workflow engines that let you choose each task's shell.
# It leaves out -u, under which conda's activation fails. For Snakemake, use snakemake/bash, which suits containers too.
exec sea run -- bash -eo pipefail "$@"
