#!/bin/bash
# One subject: sbatch job.sbatch ./pipeline.sh sub-01
#SBATCH --time=1:00:00
#SBATCH --mem=2G
#SBATCH --requeue

# With exec, a signal for the batch script reaches Sea, which flushes before it exits.
exec sea run -- "$@"
