"""Settings that Ray reads when it is imported, so they are made before a study file is loaded."""

import os
import secrets
import sys

COMMON_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # under `uv run`, Ray would upload the working folder
    "RAY_ENABLE_AUTO_CONNECT": "0",  # a late call must not start a Ray with Ray's own defaults
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # one more process for every worker
    # A slot that finds no room ends after this long, and is opened again if it is still wanted.
    "RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S": "20",
    "TUNE_MAX_PENDING_TRIALS_PG": "8",  # proxies that start at once
    "RAY_AIR_NEW_OUTPUT": "0",  # the new one prints a banner whatever the verbosity
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # the results folder is the record
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",  # and what a sweep resumes from
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
}
LOOPBACK_ONLY = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, this makes the node 127.0.0.1
    "RAY_AUTH_MODE": "token",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
}
SERVING = {
    "OPENBLAS_NUM_THREADS": "1",  # after a head's small product, its threads would spin
    # These save a thread or a write for each request. A model's work has a thread of its own.
    "RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD": "0",
    "RAY_SERVE_RUN_ROUTER_IN_SEPARATE_LOOP": "0",
    "RAY_SERVE_LOG_TO_STDERR": "0",
    "RAY_SERVE_FREEZE_GC_ON_STARTUP": "1",
}

_loopback_in_time = False


def prepare(embedded: bool) -> None:
    global _loopback_in_time
    os.environ.update(COMMON_SETTINGS)
    if embedded and "ray" not in sys.modules:
        os.environ.update(LOOPBACK_ONLY)
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(16))
        os.environ.setdefault("RAY_worker_niceness", "0")
        _loopback_in_time = True


def prepare_serving() -> None:
    os.environ.update(SERVING)


def let_the_replica_listen_on(port: int) -> None:
    """Turns on Serve's direct ingress, with one port that a restarted replica gets again."""
    os.environ.update(
        RAY_SERVE_ENABLE_DIRECT_INGRESS="1",
        RAY_SERVE_DIRECT_INGRESS_MIN_HTTP_PORT=str(port),
        RAY_SERVE_DIRECT_INGRESS_MAX_HTTP_PORT=str(port + 1),
        RAY_SERVE_DIRECT_INGRESS_MIN_DRAINING_PERIOD_S="0",
        RAY_SERVE_PORT_QUARANTINE_S="0",
    )


def require_loopback() -> None:
    if not _loopback_in_time:
        raise RuntimeError("Ray was imported before its loopback-only settings were made.")
