#!/bin/sh
# One corpus run as a Slurm job array. All tasks share the folder RUN, and a task that is run again
# does only what is missing:
#
#   sbatch --array=1-16 --cpus-per-task=4 scripts/corpus.sbatch DIR --mcpu gfx900,gfx1100 -o RUN
#
#SBATCH --job-name=wavesat
#SBATCH --output=wavesat-%A_%a.log
#SBATCH --requeue
set -eu
if [ "${SLURM_ARRAY_TASK_MIN:-0}" != 1 ] || [ "${SLURM_ARRAY_TASK_STEP:-1}" != 1 ]; then
  echo "submit this with --array=1-N" >&2
  exit 2
fi
exec "${WAVESAT:-wavesat}" corpus run --shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_MAX" \
  --jobs "${SLURM_CPUS_PER_TASK:-1}" "$@"
