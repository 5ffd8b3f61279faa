#!/bin/bash
# One subject: sbatch job.sbatch ./pipeline.sh sub-01
#SBATCH --time=1:00:00
#SBATCH --mem=2G
#SBATCH --requeue

# Slurm warns only this script before it kills the job. With exec, Sea gets that warning, and flushes before it exits.
exec sea run -- "$@"
