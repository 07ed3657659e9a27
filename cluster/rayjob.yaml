# One study on Kubernetes, with KubeRay 1.6 or later: a cluster comes up, GPU pods follow the work,
# and all of it goes when the study ends. Edit the lines marked EDIT; docs/recipes/cluster.md has the rest.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: gele-ray
spec:
  # EDIT: the study. Your own goes into search_spaces/ before you build the image.
  entrypoint: python -m gele_ray.sweep search_spaces/table5.py
  backoffLimit: 2 # a new try trains only what is missing
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 300
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: { mode: token }
    enableInTreeAutoscaling: true
    autoscalerOptions: { version: v2, idleTimeoutSeconds: 300 }
    headGroupSpec:
      rayStartParams: { num-cpus: "0" }
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: head
              image: &image REGISTRY/gele-ray:TAG # EDIT
              env: &settings
                - { name: GELE_RAY_RESULTS, value: "s3://YOUR-BUCKET/results" } # EDIT
                - { name: GELE_RAY_CHECKPOINT_SECONDS, value: "120" }
                - { name: RAY_worker_maximum_startup_concurrency, value: "4" }
                # EDIT: as the worker group below. A driver cannot see what KubeRay could start.
                - { name: GELE_RAY_NODES, value: '[{"cpus": 6, "gpus": 1, "count": 6}]' }
              envFrom: &keys # AWS_ACCESS_KEY_ID and so on, unless the pods have a role
                - secretRef: { name: gele-ray-s3, optional: true }
              resources: # up to 1 GB for each of the 24 workers
                requests: { cpu: "4", memory: 28Gi }
                limits: { cpu: "4", memory: 28Gi }
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 6 # EDIT
        rayStartParams: {}
        template:
          spec:
            restartPolicy: Never
            tolerations:
              - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
            containers:
              - name: worker
                image: *image
                env: *settings
                envFrom: *keys
                resources:
                  requests: { cpu: "6", memory: 24Gi, nvidia.com/gpu: "1" }
                  limits: { cpu: "6", memory: 24Gi, nvidia.com/gpu: "1" }
