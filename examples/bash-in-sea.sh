#!/bin/sh
# A strict Bash that runs in Sea, as for make's SHELL. Snakemake and Nextflow would look for it inside their containers,
# so they have scripts of their own.
exec sea run -- bash -euo pipefail "$@"
