# The image for cluster/rayjob.yaml. From the checkout's root:
#   docker build -f cluster/Dockerfile -t REGISTRY/gele-ray:TAG .
# torch brings its own CUDA libraries, and the driver is the node's.
FROM python:3.11-slim-bookworm

# KubeRay's health checks call wget, and Triton compiles C at its first use.
RUN apt-get update && apt-get install -y --no-install-recommends wget gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/* && useradd --create-home --uid 1000 ray

WORKDIR /opt/gele-ray
COPY pyproject.toml constraints.txt README.md ./
COPY analysis analysis
COPY gele_ray gele_ray
COPY search_spaces search_spaces
RUN pip install --no-cache-dir -c constraints.txt -e '.[datasets,elmo,serve]'

ENV RAY_USAGE_STATS_ENABLED=0 NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 1000
