#!/bin/bash
# Test six nodes, train on four good ones, and swap in a spare when one fails:  sbatch gated_job.sbatch train.py
# Submit it from a folder that all nodes share, with preflight.pyz in it and the job's Python on the PATH.
# Settings such as `rails: [mlx5_0, mlx5_1]` go in preflight-settings.yml, in the same folder. See docs/guard.md.
#SBATCH --nodes=6
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --no-kill
exec python preflight.pyz $(test -e preflight-settings.yml && echo --settings preflight-settings.yml) \
    --min-good 4 --restarts 5 -- torchrun "$@"
