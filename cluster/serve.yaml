# Serves an export on a Ray cluster whose nodes have gele-ray with the `serve` extra:
#
#   serve deploy cluster/serve.yaml --address http://127.0.0.1:8265

proxy_location: EveryNode
http_options:
  # EDIT: 0.0.0.0 lets a load balancer in. It needs token_file or no_token, below.
  host: 127.0.0.1
  port: 8000

applications:
  - name: classifier
    route_prefix: /
    import_path: gele_ray.serve:application
    args:
      export: s3://YOUR-BUCKET/exports/march  # EDIT: a URI, or a folder that every node sees
      trust_code: false
      # token_file: /run/secrets/serve-token  # on every node; or set GELE_RAY_SERVE_TOKEN there
      # no_token: true  # only where something in front of it checks the callers
    deployments:
      - name: Classifier
        num_replicas: 2
        ray_actor_options:
          num_cpus: 1  # its threads
          num_gpus: 0  # or a share, such as 0.25
