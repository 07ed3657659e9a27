# gele-ray on machines that you own. Each needs SSH, rsync, Python 3.11 or later with venv (the
# same version on all), and NVIDIA's driver if it has GPUs. Starting stops any Ray that your user
# runs there. Edit the lines marked EDIT, and run from the checkout's root:
#   ray up cluster/local.yaml        docs/recipes/cluster.md has the whole way.

cluster_name: gele-ray
auth_mode: token

provider:
  type: local
  head_ip: 192.0.2.10 # EDIT: it trains too, and needs up to 1 GB for each worker of the cluster
  worker_ips: [192.0.2.11, 192.0.2.12] # EDIT: may be empty

auth:
  ssh_user: YOUR-USER # EDIT
  ssh_private_key: ~/.ssh/gele-ray # EDIT: a key for this alone, as Ray copies it to the head

# By name, as Ray would hash all of .venv/ and results/ if it were given the whole checkout.
file_mounts:
  ~/gele-ray/analysis: analysis
  ~/gele-ray/cluster: cluster
  ~/gele-ray/gele_ray: gele_ray
  ~/gele-ray/search_spaces: search_spaces
  ~/gele-ray/constraints.txt: constraints.txt
  ~/gele-ray/pyproject.toml: pyproject.toml
  ~/gele-ray/README.md: README.md
rsync_exclude: ["**/__pycache__"]

setup_commands:
  # EDIT: in GELE_RAY_RESULTS, a path that every machine mounts, or an s3:// URI
  - >-
    bash ~/gele-ray/cluster/install.sh
    RAY_ADDRESS=auto
    GELE_RAY_RESULTS=/mnt/shared/results

head_start_ray_commands:
  - ray stop
  # The newer autoscaler never starts the workers of this provider.
  - >-
    RAY_enable_autoscaler_v2=0
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --metrics-export-port=8080
    --autoscaling-config=~/ray_bootstrap_config.yaml --disable-usage-stats
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
