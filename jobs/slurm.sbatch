#!/usr/bin/env bash
# A sweep in one SLURM allocation, with a Dask worker in each task. With crdask's environment
# active, and from a folder that every node shares:
#
#     sbatch --ntasks 64 jobs/slurm.sbatch study.toml --out runs/study
#
# If the job is preempted or runs out of time, the same command resumes it.
#SBATCH --job-name=crdask
#SBATCH --ntasks=8
#SBATCH --cpus-per-task=1
#SBATCH --mem-per-cpu=2G
#SBATCH --time=04:00:00
#SBATCH --requeue
set -euo pipefail

private=$(mktemp -d "$PWD/.crdask-XXXXXX")
trap 'kill $(jobs -p) 2>/dev/null || true; rm -rf "$private"' EXIT

# Whoever can reach a Dask scheduler can run code on it, so this job gets a key of its own.
pem=$private/job.pem
openssl req -x509 -newkey rsa:2048 -nodes -days 365 -subj /CN=crdask -keyout "$pem" -out "$pem" \
    2>/dev/null
export DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=true
export DASK_DISTRIBUTED__COMM__DEFAULT_SCHEME=tls
export DASK_DISTRIBUTED__COMM__TLS__CA_FILE=$pem
for role in SCHEDULER WORKER CLIENT; do
    export "DASK_DISTRIBUTED__COMM__TLS__${role}__CERT=$pem"
done

common=(--scheduler-file "$private/scheduler.json" --protocol tls --dashboard-address 127.0.0.1:0)
python -m dask scheduler "${common[@]}" --host "$(hostname)" --port 0 &
# Not every version's srun inherits --cpus-per-task, and a worker's threads might share one core.
srun --cpus-per-task "$SLURM_CPUS_PER_TASK" --kill-on-bad-exit=0 \
    python -m dask worker "${common[@]}" --nthreads "$SLURM_CPUS_PER_TASK" \
    --memory-limit "$((${SLURM_MEM_PER_CPU:-0} * SLURM_CPUS_PER_TASK))MiB" &
python -m crdask.jobs.sweep "$@" --scheduler "$private/scheduler.json"
