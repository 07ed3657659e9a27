#!/usr/bin/env bash
# A sweep as a Slurm job, on one node or several. With gele-ray's environment activated:
#   sbatch --nodes 2 --gpus-per-node 1 cluster/slurm.sbatch sweep table5
# The arguments are those of gele-ray: `sweep ...` or `compare ...`. docs/recipes/cluster.md has the rest.

#SBATCH --job-name=gele-ray
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

set -euo pipefail
most_restarts=100 # a run that cannot reach a checkpoint within the limit would go on for ever
unset RAY_ADDRESS
export LOKY_MAX_CPU_COUNT=$SLURM_CPUS_PER_TASK # where Slurm does not bind a job to its cores
export RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(16))')
export RAY_AUTH_TOKEN
for output in /dev/stdout /dev/stderr; do # a sweep prints the token, and a node may have other users
  [ ! -f $output ] || chmod go-rwx $output
done

# `ray stop` would end the user's other jobs on a shared node, so processes are ended by their ids.
nodes=() scratch=$(mktemp -d /tmp/gele-ray.XXXXXX) # short, for the paths of Ray's sockets
trap 'kill "${nodes[@]}" 2>/dev/null || true; wait; rm -rf "$scratch"' EXIT

wait_for_nodes() {
  python - "$1" <<'PYTHON'
import os, socket, sys, time
import ray

host, port = os.environ["RAY_ADDRESS"].rsplit(":", 1)
for _ in range(600):
    try:
        socket.create_connection((host, int(port)), timeout=5).close()
        ray.init(ignore_reinit_error=True, logging_level="error")
        if sum(node["Alive"] for node in ray.nodes()) >= int(sys.argv[1]):
            sys.exit()
    except OSError:
        pass
    time.sleep(1)
sys.exit("Ray's nodes did not all start within ten minutes.")
PYTHON
}

# On one node the sweep starts a Ray of its own, which listens on loopback alone.
if [ "$SLURM_JOB_NUM_NODES" -gt 1 ]; then
  read -r host port dashboard client < <(python -c '
import socket, ray
held = [socket.create_server(("127.0.0.1", 0)) for _ in range(3)]
print(ray.util.get_node_ip_address(), *(own.getsockname()[1] for own in held))')
  export RAY_ADDRESS=$host:$port RAY_TMPDIR=$scratch
  # With 0 the system chooses a port, so that two jobs can share a node.
  node=(--block --num-cpus="$SLURM_CPUS_PER_TASK" --object-store-memory=1000000000
    --min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port=0)

  # Ray's head asks the cloud providers where it is running, unless its home holds the answer.
  mkdir "$scratch/home"
  find ~/ -mindepth 1 -maxdepth 1 ! -name ray_bootstrap_config.yaml -exec ln -st "$scratch/home" {} +
  echo 'provider: {type: local}' >"$scratch/home/ray_bootstrap_config.yaml"
  HOME=$scratch/home ray start --head --port="$port" --ray-client-server-port="$client" \
    --dashboard-host=127.0.0.1 --dashboard-port="$dashboard" "${node[@]}" >/dev/null &
  nodes+=($!)
  wait_for_nodes 1
  others=$((SLURM_JOB_NUM_NODES - 1))
  srun --nodes=$others --ntasks=$others --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    --exclude="$SLURMD_NODENAME" ray start --address="$RAY_ADDRESS" "${node[@]}" >/dev/null &
  nodes+=($!)
  wait_for_nodes "$SLURM_JOB_NUM_NODES"
  echo "Ray has $SLURM_JOB_NUM_NODES nodes. Its dashboard is at 127.0.0.1:$dashboard on $(hostname)."
fi

gele-ray "$@" &
sweep=$! time_is_up=
trap 'time_is_up=1; kill "$sweep"' USR1
trap 'kill "$sweep" 2>/dev/null || true' TERM # scancel, or pre-emption, which Slurm requeues itself
while :; do # a signal ends `wait` before the sweep has ended
  wait "$sweep" && status=0 || status=$?
  kill -0 "$sweep" 2>/dev/null || break
done

if [ -n "$time_is_up" ] && [ "${SLURM_RESTART_COUNT:-0}" -lt $most_restarts ]; then
  echo "The time limit is near. The job goes back into the queue, and will go on from here."
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
