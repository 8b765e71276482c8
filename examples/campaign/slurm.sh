#!/usr/bin/env bash
# A campaign as a Slurm array of eight GPUs, and a job that merges it: slurm.sh ./libmine.so
set -euo pipefail
export KERNEL=$1

array=$(sbatch --parsable --array=1-8 --gpus=1 --cpus-per-task=8 --time=70 --wrap \
  'exec assay fuzz "$KERNEL" --time 1h --shard "$SLURM_ARRAY_TASK_ID/8" \
     --json "reports/$SLURM_ARRAY_JOB_ID/$SLURM_ARRAY_TASK_ID.json"')
array=${array%%;*}

# A shard that finds a failure exits 1, so the merge must not wait for success.
sbatch --dependency="afterany:$array" --wrap "assay merge reports/$array/*.json --json campaign.json"
