#!/bin/bash
# Several tasks, with one run for each node: sbatch tasks.sbatch ./solver
#SBATCH --time=1:00:00
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2

# Sea goes inside srun or mpirun, and not around it.
srun sea run -- "$@"
