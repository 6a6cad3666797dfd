#!/bin/bash
# Test six nodes, then train on four good ones:  sbatch gated_job.sbatch train.py [its arguments]
# Submit it from a folder that all nodes share, with preflight.pyz in it and the job's Python on the PATH.
# Settings such as `rails: [mlx5_0, mlx5_1]` go in preflight-settings.yml, in the same folder.
#SBATCH --nodes=6
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
# Where GPUs are a Slurm resource, add a line such as: #SBATCH --gpus-per-node=8
set -euo pipefail

needed=4
reports="$PWD/reports/job-$SLURM_JOB_ID-${SLURM_RESTART_COUNT:-0}"
settings=()
[ ! -e preflight-settings.yml ] || settings=(--settings preflight-settings.yml)

# A dead spare makes srun fail although enough hosts are good, so the list decides, not the exit code.
# --wait ends a frozen spare. It must outlast the tests, since a dead one starts its clock.
srun --kill-on-bad-exit=0 --wait=300 python preflight.pyz "${settings[@]}" \
    --min-good "$needed" --report-dir "$reports" --env-dir "$reports/env" || true
ln -sfn "$reports/latest" reports/latest  # where drain and the other playbooks look
if [ ! -s "$reports/latest/selected_hosts.txt" ]; then
    echo "Fewer than $needed hosts are good; see $reports/latest" >&2
    exit 1
fi

export reports needed
export first
first=$(head -n 1 "$reports/latest/selected_hosts.txt")
srun --nodes="$needed" --ntasks="$needed" --nodelist="$(cat "$reports/latest/nodelist.txt")" bash -c '
    source "$reports/env/nccl-$(hostname).env"
    exec python -m torch.distributed.run --nnodes="$needed" --node-rank="$SLURM_NODEID" --master-addr="$first" \
        --nproc-per-node="${SLURM_GPUS_ON_NODE:-1}" "$@"' train "$@"
