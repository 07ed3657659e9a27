"""Fills the feature cache with plain Ray tasks, before any worker starts."""

import os
import threading
from collections.abc import Generator, Iterator

import numpy as np
import pyarrow as pa
import ray
from numpy.typing import NDArray

from gele_ray.cluster.cache_transfer import CacheTransfer
from gele_ray.common.errors import InputError, StorageError, SweepError
from gele_ray.common.hardware import Hardware
from gele_ray.features.cache import compute_shard, save_shard
from gele_ray.features.featurizer import Featurizer
from gele_ray.schedule.cost.resources import Share
from gele_ray.training.feature_files import MissingFeatures

MAX_RETRIES = 10  # of a shard whose process or node is lost
IDLE_SECONDS, WAIT_SECONDS = 10, 0.5

_exit_timers: list[threading.Timer] = []


def compute_features(
    featurizer: Featurizer, missing: list[MissingFeatures], share: Share, workers: int
) -> Generator[int]:
    """Yields how many texts are done, twice a second. Closing it ends the tasks."""
    transfer = CacheTransfer.from_here()
    # max_calls=0 keeps a process, and the encoder that it has loaded, for the next shard. With an
    # environment of its own, Ray gives a process that has used a GPU no other work.
    task = ray.remote(
        num_cpus=share.cpus,
        num_gpus=share.gpus,
        max_calls=0,
        max_retries=MAX_RETRIES,
        runtime_env={"env_vars": {"GELE_RAY_ENCODES": "1"}} if share.gpus else {},
    )(_compute)
    running: dict[ray.ObjectRef[pa.Table], NDArray[np.uint64]] = {}

    def save_until_fewer_than(count: int) -> Iterator[int]:
        while len(running) >= count:
            done, _ = ray.wait(list(running), timeout=WAIT_SECONDS)
            for shard in done:
                save_shard(featurizer, running[shard], ray.get(shard))
            yield sum(len(running.pop(shard)) for shard in done)

    try:
        for keys, texts in (shard for part in missing for shard in part.shards()):
            yield from save_until_fewer_than(2 * workers)
            running[task.remote(featurizer, texts, share.hardware, transfer)] = keys
        yield from save_until_fewer_than(1)
    except ray.exceptions.RayError as error:
        cause = getattr(error, "cause", error)
        if isinstance(cause, InputError | StorageError):
            raise cause from None
        reason = share.hardware.cause_of(cause)
        raise SweepError(f"{featurizer.activity} failed. {reason}") from None
    finally:
        for shard in running:
            ray.cancel(shard, force=True)


def _compute(
    featurizer: Featurizer, texts: list[str], hardware: Hardware, transfer: CacheTransfer
) -> pa.Table:
    while _exit_timers:
        _exit_timers.pop().cancel()
    transfer.fetch_pretrained(featurizer.pretrained())
    shard = compute_shard(featurizer, texts, hardware)
    if hardware.gpu:  # an idle process would keep memory that is part of a worker's share
        _exit_timers.append(threading.Timer(IDLE_SECONDS, os._exit, [0]))
        _exit_timers[-1].daemon = True
        _exit_timers[-1].start()
    return shard
