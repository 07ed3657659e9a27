"""Answers a stream of texts on Ray Data, with the driver as their only reader and writer."""

import json
import logging
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import ray
import ray.data
from ray.data import DataContext, Datasource, ExecutionResources, ReadTask, TaskPoolStrategy
from ray.data.block import BlockMetadata

from gele_ray.cluster.cache_transfer import CacheTransfer
from gele_ray.cluster.feature_tasks import MAX_RETRIES
from gele_ray.common.errors import InputError, PredictionError, StorageError
from gele_ray.common.hardware import Hardware
from gele_ray.common.paths import for_arrow
from gele_ray.common.whole_files import temporary_folder
from gele_ray.export.predictor import Answer, Predictor
from gele_ray.inference.export import Export
from gele_ray.schedule.cost.resources import Share

BLOCK_TEXTS, SLOW_BLOCK_TEXTS = 4096, 512  # the second for a network on CPUs
CHARACTERS_PER_TEXT = 256  # longer texts make a block end sooner
BUFFER_BYTES = 4 << 20  # in Ray's object store, for each worker
# A block is one row. With GPUs, Ray wants a batch size in rows, and would join blocks to reach it.
_BLOCK = pa.schema({"texts": pa.large_list(pa.large_string())})


def answers_on_ray(
    export: Export, share: Share, workers: int, texts: Iterable[str]
) -> Iterator[Answer]:
    """Yields one answer for each text, in order. A lost worker's blocks are answered again."""
    _configure(workers)
    transfer = CacheTransfer.from_here()
    model = _Model(export.home, export.key, share.hardware, transfer, export.checksums)
    with temporary_folder() as scratch:
        size = SLOW_BLOCK_TEXTS if export.gpu_share and not share.gpus else BLOCK_TEXTS
        blocks = _TextBlocks(scratch / "texts.arrow", _blocks(texts, size))
        if not blocks.sizes:
            return
        given = ray.data.read_datasource(
            blocks,
            override_num_blocks=len(blocks.sizes),
            compute=TaskPoolStrategy(size=1),
            num_cpus=0,  # a head often has none
            label_selector=transfer.on_the_driver,
        )
        # Tasks, as blocks that wait for a lost actor would wait until its node is replaced.
        answered = given.map_batches(
            partial(_answer, model),
            batch_size=1,
            batch_format="pyarrow",
            compute=TaskPoolStrategy(size=min(workers, len(blocks.sizes))),
            num_cpus=share.cpus,
            num_gpus=share.gpus,
            max_calls=0,  # keeps a process, and its model, for the next block
            max_retries=MAX_RETRIES,
            runtime_env={"env_vars": {"GELE_RAY_PREDICTS": "1"}},  # and gives it no other work
        )
        try:
            for block in answered.iter_batches(batch_size=None, batch_format="pyarrow"):
                if "error" in block.column_names:
                    raise PredictionError(block["error"][0].as_py())
                yield from (Answer(*json.loads(found)) for found in block["answer"].to_pylist())
        except ray.exceptions.RayError as error:
            cause = str(error).strip().splitlines()[-1]
            raise PredictionError(f"Ray gave up on a block of texts: {cause}") from None


def _configure(workers: int) -> None:
    context = DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    context.execution_options.preserve_order = True
    limit = ExecutionResources.for_limits(object_store_memory=BUFFER_BYTES * (workers + 1))
    context.execution_options.resource_limits = limit
    warnings.filterwarnings("ignore", "`ray_remote_args`")  # the only way to limit the retries
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)


class _TextBlocks(Datasource):
    """The texts in a file on the driver's disk, from which a block can be read again."""

    def __init__(self, path: Path, blocks: Iterable[list[str]]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.path, self.sizes = path, list[int]()  # each block's bytes
        options = pa.ipc.IpcWriteOptions(compression="zstd")
        with pa.ipc.new_file(for_arrow(path), _BLOCK, options=options) as file:
            for block in blocks:
                file.write_batch(batch := pa.record_batch([[block]], _BLOCK))
                self.sizes.append(batch.nbytes)

    def estimate_inmemory_data_size(self) -> int:
        return sum(self.sizes)

    def get_read_tasks(self, parallelism: int, *_: Any, **__: Any) -> list[ReadTask]:
        return [
            ReadTask(
                partial(_read_block, self.path, number),
                BlockMetadata(num_rows=1, size_bytes=size, input_files=None, exec_stats=None),
            )
            for number, size in enumerate(self.sizes)
        ]


def _blocks(texts: Iterable[str], size: int) -> Iterator[list[str]]:
    block, characters = [], 0
    for text in texts:
        block.append(text)
        characters += len(text)
        if len(block) >= size or characters >= size * CHARACTERS_PER_TEXT:
            yield block
            block, characters = [], 0
    if block:
        yield block


def _read_block(path: Path, number: int) -> list[pa.Table]:
    with pa.OSFile(for_arrow(path)) as file:
        return [pa.table(pa.ipc.open_file(file).get_batch(number))]


@dataclass(frozen=True)
class _Model:
    """What a worker needs to load the export that the driver has checked."""

    home: Path  # on the driver's node
    key: str
    hardware: Hardware
    transfer: CacheTransfer
    checksums: dict[str, str] = field(compare=False)


@lru_cache(maxsize=1)
def _predictor(model: _Model) -> Predictor:
    home = model.transfer.fetch_folder(model.home, model.checksums, f"exports/{model.key}")
    if (export := Export.open(home, trust_code=True)).key != model.key:
        raise InputError(f"{model.home} was changed while it was in use.")
    return Predictor.of(export, model.hardware)


def _answer(model: _Model, block: pa.Table) -> pa.Table:
    """An error comes back as a block, as Ray Data would print it with a traceback."""
    try:
        answers = _predictor(model).answers(block["texts"][0].values.to_pylist())
    except Exception as error:
        cause = str(error) if isinstance(error, StorageError) else model.hardware.cause_of(error)
        return pa.table({"error": [cause]})
    return pa.table({"answer": list(map(json.dumps, answers))})
