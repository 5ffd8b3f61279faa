#!/bin/bash
# Several tasks, with one run for each node: sbatch tasks.sbatch ./solver
#SBATCH --time=1:00:00
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2

# Sea goes inside srun, and not around it. The trap keeps a cancelled script alive until the tasks have flushed.
trap : TERM
srun sea run -- "$@"
