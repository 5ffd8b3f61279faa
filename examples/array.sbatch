#!/bin/bash
# A subject for each task, all into one directory: sbatch --array=1-200 array.sbatch ./pipeline.sh
#SBATCH --time=1:00:00
#SBATCH --mem=2G

# Keep the exec, so that Slurm warns Sea before it kills the job.
exec sea run -- "$@" "$(printf 'sub-%02d' "$SLURM_ARRAY_TASK_ID")"
