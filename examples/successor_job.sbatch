#!/bin/bash
# As gated_job.sbatch, but when the spares are used up, a new job goes on without the hosts that failed:
#   sbatch successor_job.sbatch train.py
#SBATCH --nodes=6
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --no-kill

trap : TERM  # the script must stay while the job saves its checkpoint
python preflight.pyz $(test -e preflight-settings.yml && echo --settings preflight-settings.yml) \
    --min-good 4 --restarts 5 -- torchrun "$@"
code=$?

# Only a job that has lost hosts gets a successor, so the chain ends when the hosts are not the cause.
failed=$(cat "$(ls -dt "reports/job-$SLURM_JOB_ID"{,-*} 2>/dev/null | head -n 1)/exclude.txt")  # a requeued job has several
if [ "$code" = 1 ] && [ -n "$failed" ]; then
    export EXCLUDED="${EXCLUDED:+$EXCLUDED,}$failed"
    sbatch --exclude="$EXCLUDED" --nodes="$SLURM_JOB_NUM_NODES" --dependency="afterany:$SLURM_JOB_ID" "$0" "$@"
fi
exit "$code"
