# gele-ray on AWS: an on-demand head, and spot workers that scale from zero and back.
# Make the stack in aws-stack.yaml first, edit the lines marked EDIT, and run from the checkout's
# root:  ray up cluster/gpu.yaml        docs/recipes/cluster.md has the whole way.

cluster_name: gele-ray
max_workers: 7
upscaling_speed: 4
idle_timeout_minutes: 5
auth_mode: token

provider:
  type: aws
  region: us-east-1 # EDIT: the stack's region
  cache_stopped_nodes: false # terminate them: a stopped node's disk is still billed

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  # It trains nothing, but every worker costs it up to 1 GB: 32 GB serve the 24 below.
  # Its disk holds the data and the features of frozen encoders.
  head:
    resources: { CPU: 0 }
    node_config:
      InstanceType: m6i.2xlarge
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      IamInstanceProfile: { Name: gele-ray-head }
      # Every node type needs it. For one without, Ray makes a group that opens SSH to everyone.
      SecurityGroupIds: &group [sg-YOUR-GROUP] # EDIT: the stack's output, SecurityGroup
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: { VolumeSize: 250, VolumeType: gp3, Encrypted: true, DeleteOnTermination: true }

  # One A10G with 24 GB: four GELE runs at a time, or two that fine-tune.
  gpu:
    min_workers: 0
    max_workers: 6 # EDIT: your spot quota must allow 8 vCPUs of G instances for each
    resources: { CPU: 8, GPU: 1 }
    node_config:
      InstanceType: g5.2xlarge
      SecurityGroupIds: *group
      ImageId: *image
      IamInstanceProfile: { Name: gele-ray-worker }
      InstanceMarketOptions: { MarketType: spot }
      BlockDeviceMappings: *disk

  # Tokenizing and scikit-learn, which should not keep a GPU waiting.
  cpu:
    min_workers: 0
    max_workers: 1
    resources: { CPU: 16 }
    node_config:
      InstanceType: m6i.4xlarge
      SecurityGroupIds: *group
      ImageId: *image
      IamInstanceProfile: { Name: gele-ray-worker }
      InstanceMarketOptions: { MarketType: spot }
      BlockDeviceMappings: *disk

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

# These replace Ray's defaults, which install a nightly Ray and open the dashboard to the network.
setup_commands:
  - sudo apt-get -o DPkg::Lock::Timeout=600 update -q
  - sudo apt-get -o DPkg::Lock::Timeout=600 install -q -y python3-venv python3-dev gcc
  # EDIT: the stack's bucket, in GELE_RAY_RESULTS
  - >-
    bash ~/gele-ray/cluster/install.sh
    RAY_ADDRESS=auto
    GELE_RAY_RESULTS=s3://YOUR-BUCKET/results
    GELE_RAY_CHECKPOINT_SECONDS=120
head_setup_commands: []
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  # With no CPU to offer, the head would start one process at a time, three for each worker.
  - >-
    ulimit -n 65536; RAY_worker_maximum_startup_concurrency=8
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --metrics-export-port=8080
    --autoscaling-config=~/ray_bootstrap_config.yaml --disable-usage-stats
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
