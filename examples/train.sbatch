#!/bin/bash
# PyTorch on several nodes, with two processes on each: sbatch --nodes=2 train.sbatch train.py --epochs 10
#SBATCH --time=1:00:00
#SBATCH --ntasks-per-node=1
#SBATCH --mem=8G
#SBATCH --requeue

first=$(scontrol show node "$(scontrol show hostnames | head -n 1)" | grep -Po 'NodeAddr=\K\S+')
# Sea goes between srun and torchrun, so the processes of a node share one run. The trap keeps a cancelled script alive
# until the last checkpoint is flushed.
trap : TERM
srun sea run --policy pytorch -- torchrun --nnodes="$SLURM_JOB_NUM_NODES" --nproc-per-node=2 \
  --rdzv-backend=c10d --rdzv-id="$SLURM_JOB_ID" --rdzv-endpoint="$first:${MASTER_PORT:-29400}" "$@"
