"""Fills the feature cache with plain Ray tasks, before any worker starts."""

import os
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import ray
from numpy.typing import NDArray

from gele_ray import cache
from gele_ray.data.corpus import Split
from gele_ray.data.features import Featurizer, Shelf, compute_shard, save_shard
from gele_ray.errors import InputError, SweepError
from gele_ray.hardware import CALLERS_CPU, Hardware
from gele_ray.sweep.cluster.resources import Share
from gele_ray.sweep.planning.cost import CORE_FLOPS
from gele_ray.sweep.search.cell import Cell
from gele_ray.sweep.workers.courier import Courier
from gele_ray.terminal import Meter
from gele_ray.training.job import Job

MAX_RETRIES = 10  # of a shard whose process or node is lost
IDLE_SECONDS = 10
HERE_UP_TO_SECONDS = 2  # of tokenizing; starting tasks for it would take longer

_farewells: list[threading.Timer] = []


@dataclass(frozen=True)
class Need:
    """The rows of a split whose features are not in the cache."""

    featurizer: Featurizer
    split: Split
    rows: NDArray[np.int64]

    def shards(self) -> Iterator[tuple[NDArray[np.uint64], list[str]]]:
        """Shortest texts first, so that an encoder's batches hold little padding."""
        table = cache.read_table(self.split.texts_file)
        lengths = pc.binary_length(table["text"]).to_numpy()[self.rows]
        rows = self.rows[np.argsort(lengths, kind="stable")]
        keys, texts = table["key"].to_numpy(), table["text"]
        for first in range(0, len(rows), self.featurizer.shard_rows):
            part = rows[first : first + self.featurizer.shard_rows]
            yield keys[part], [texts[int(row)].as_py() for row in part]


def find_needs(cells: list[Cell]) -> list[Need]:
    wanted: dict[Featurizer, dict[str, Split]] = {}
    for cell in cells:
        for featurizer in cell.spec.featurizers():
            splits = cell.spec.corpus.splits.values()
            wanted.setdefault(featurizer, {}).update({s.fingerprint: s for s in splits})
    needs: list[Need] = []
    planned: list[tuple[Featurizer, NDArray[np.uint64]]] = []
    # Those with most columns first, as their shards serve the others too.
    for featurizer in sorted(wanted, key=lambda featurizer: -len(featurizer.columns())):
        shelf = Shelf(featurizer)
        for split in wanted[featurizer].values():
            keys, rows = np.unique(_keys(split), return_index=True)
            missing = shelf.lacks(keys)
            for other, coming in planned:
                if other.key() == featurizer.key() and other.columns() >= featurizer.columns():
                    missing &= ~np.isin(keys, coming)
            if missing.any():
                needs.append(Need(featurizer, split, rows[missing]))
                planned.append((featurizer, keys[missing]))
    return needs


def fill(needs: list[Need], workers_for: Callable[[Featurizer], tuple[Share, int]]) -> None:
    for featurizer in dict.fromkeys(need.featurizer for need in needs):
        own = [need for need in needs if need.featurizer == featurizer]
        flops = sum(len(need.rows) * featurizer.flops(need.split.mean_words) for need in own)
        if featurizer.gpu_share or flops > HERE_UP_TO_SECONDS * CORE_FLOPS:
            _fill(featurizer, own, *workers_for(featurizer))
        else:
            fill_here(own)


def fill_here(needs: list[Need]) -> None:
    for need in needs:
        for keys, texts in need.shards():
            save_shard(need.featurizer, keys, compute_shard(need.featurizer, texts, CALLERS_CPU))


def _fill(featurizer: Featurizer, needs: list[Need], share: Share, workers: int) -> None:
    courier = Courier.from_here()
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
    total = sum(len(need.rows) for need in needs)

    def save_one() -> None:
        (done,), _ = ray.wait(list(running))
        try:
            save_shard(featurizer, running[done], ray.get(done))
        except ray.exceptions.RayError as error:
            cause = getattr(error, "cause", error)
            if isinstance(cause, InputError):
                raise cause from None
            reason = share.hardware.cause_of(cause)
            raise SweepError(f"{featurizer.activity} failed. {reason}") from None
        meter.update(len(running.pop(done)))

    with Meter(f"{featurizer.activity} {total:,} texts", total) as meter:
        for need in needs:
            for keys, texts in need.shards():
                if len(running) >= 2 * workers:
                    save_one()
                running[task.remote(featurizer, texts, share.hardware, courier)] = keys
        while running:
            save_one()


def _compute(
    featurizer: Featurizer, texts: list[str], hardware: Hardware, courier: Courier
) -> pa.Table:
    while _farewells:
        _farewells.pop().cancel()
    courier.fetch(featurizer.cached_files())
    shard = compute_shard(featurizer, texts, hardware)
    if hardware.gpu:  # an idle process would keep memory that is part of a worker's share
        _farewells.append(threading.Timer(IDLE_SECONDS, os._exit, [0]))
        _farewells[-1].daemon = True
        _farewells[-1].start()
    return shard


def _keys(split: Split) -> NDArray[np.uint64]:
    keys: NDArray[np.uint64] = cache.read_table(split.texts_file)["key"].to_numpy()
    return keys


class FeatureFiles:
    """Where each job's features lie, once the cache is filled."""

    def __init__(self) -> None:
        self.shelves: dict[Featurizer, Shelf] = {}
        self.files: dict[tuple[Featurizer, str], list[str]] = {}

    def of(self, job: Job) -> dict[str, list[str]]:
        featurizer = job.model.featurizer()
        if featurizer not in self.shelves:
            self.shelves[featurizer] = Shelf(featurizer)
        for split in job.splits.values():
            if (featurizer, split.fingerprint) not in self.files:
                found = self.shelves[featurizer].write_index(_keys(split))
                self.files[featurizer, split.fingerprint] = found
        return {name: self.files[featurizer, s.fingerprint] for name, s in job.splits.items()}
