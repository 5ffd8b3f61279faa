#!/usr/bin/env bash
# Installs the engines that tests/e2e/test_workflows_*.py run, which Debian lacks or has only in old versions.
# They take about 3 GiB, where the tests' user can read them.
set -euo pipefail
prefix=${SEA_TEST_WORKFLOWS:-/var/tmp/sea-workflows-$EUID}
here=$(dirname "$(readlink -f "$0")")
umask 022

command -v micromamba > /dev/null || { echo "workflows: install micromamba, for conda and PyTorch" >&2 && exit 1; }
[[ -x $prefix/bin/torchrun ]] || micromamba create -q -y -p "$prefix" -c conda-forge python=3.12 pip conda pytorch-cpu
[[ -x $prefix/bin/snakemake ]] || "$prefix/bin/pip" install -q snakemake snakemake-executor-plugin-slurm
if [[ ! -x $prefix/bin/nextflow ]]; then
  mvn -B -q -f "$here/nextflow.pom" dependency:copy-dependencies -DincludeScope=runtime \
    -DoutputDirectory="$prefix/lib/nextflow"
  install "$here/nextflow" "$prefix/bin"
fi
