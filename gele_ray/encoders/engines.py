"""Chooses what runs a frozen sentence encoder, and in which precision. The hardware alone decides.

A CPU runs a conversion to ONNX, which is faster and needs no torch: in bf16 where it has those
instructions, and else in float32. A GPU, and an encoder that does not convert, get PyTorch. Neither
choice is part of a run's id, so each must give sentence-transformers' vectors up to rounding.
"""

import io
import os
import re
import sys
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gele_ray.common import cache
from gele_ray.common.errors import InputError
from gele_ray.common.hardware import Hardware
from gele_ray.common.loaded import loaded_once
from gele_ray.common.terminal import log
from gele_ray.encoders import runtimes
from gele_ray.encoders.batching import (
    CONVERTED,
    ONE_BY_ONE,
    Encoded,
    Rows,
    in_batches,
    lengths_of,
    padded,
)
from gele_ray.encoders.outputs import VECTOR, Output
from gele_ray.encoders.tokens import padding_id, start_of
from gele_ray.features.pretrained import Pinned

MOST_PARAMETERS = 400_000_000  # ONNX holds at most 2 GB in one file
WIDE = 512
TOLERANCE = 1e-4  # of a vector's length, in float32
BF16_TOLERANCE = 0.014  # which is a cosine of 0.9999
# A trace follows one path through the code, and the library may change a text before tokenizing.
_PROBES = ["", "a", " Crème BRÛLÉE,  12 × 3!\n", "天气很好 🙂", "It was long, but good. " * 3]  # noqa: RUF001
# The word vectors are most of a multilingual encoder. Apart from the graph, they are mapped from
# one file by all workers, and no step of the conversion copies them.
_SCHEMA = pa.schema(
    {
        "graph": pa.large_binary(),
        "words": pa.large_list(pa.float32()),
        "width": pa.int64(),  # of a word's vector
        "tokenizer": pa.string(),
        "padding": pa.int64(),
        "probed": pa.list_(pa.list_(pa.float32())),  # the library's vectors for `_PROBES`
    }
)
# torch and ONNX Runtime tell of a lack of memory or threads only in a message.
_SHORTAGE = re.compile(r"memory|allocat|bad_alloc|new thread|temporarily unavailable", re.I)
_TRIED = b"tried with"
_LIBRARIES = ("onnx", "onnxruntime", "sentence-transformers", "torch", "transformers")


@dataclass(frozen=True)
class Encoding:
    """All that decides a text's vector."""

    pinned: Pinned
    prefix: str
    max_length: int | None  # None for an encoder that has no limit
    int8: bool = False  # it changes the vectors, so it is a setting, and always runs on the CPU


class Engine(Protocol):
    def encode(self, texts: list[str], outputs: Collection[Output]) -> dict[Output, Encoded]:
        """Returns those outputs of one pass over the texts."""

    def held(self) -> object:
        """While the result is kept, the engine stays loaded, on a GPU too."""


class OnnxEngine:
    """Runs a conversion, which is a table of one row."""

    def __init__(
        self,
        conversion: pa.Table,
        encoding: Encoding,
        threads: int,
        runtime: Callable[[bytes, int], runtimes.Runtime] = runtimes.in_float32,
    ) -> None:
        from tokenizers import Tokenizer

        row = {name: conversion[name][0] for name in conversion.column_names}
        self.words = row["words"].values.to_numpy().reshape(-1, row["width"].as_py())
        # ONNX Runtime gains more from a thread for each batch than from several on one. But a
        # caller may wait for a single text, and with a wide encoder sharing that is worth it.
        is_shared = runtime is runtimes.in_bf16 or (not threads and self.words.shape[1] >= WIDE)
        threads = threads or _callers_threads()
        self.run = runtime(row["graph"].as_py(), threads if is_shared else 1)
        self.pool = None if is_shared or threads == 1 else ThreadPoolExecutor(threads)
        self.budget = ONE_BY_ONE if runtime is runtimes.in_int8 else CONVERTED
        self.tokenizer = Tokenizer.from_str(row["tokenizer"].as_py())
        self.tokenizer.no_padding()
        self.encoding, self.padding = encoding, row["padding"].as_py()

    def encode(self, texts: list[str], outputs: Collection[Output]) -> dict[Output, Encoded]:
        prefix, max_length = self.encoding.prefix, self.encoding.max_length
        assert max_length
        starts = [prefix + start_of(text, max_length) for text in texts]
        ids = [tokens.ids for tokens in self.tokenizer.encode_batch_fast(starts)]

        def encoded(batch: Rows) -> tuple[list[NDArray[Any]], NDArray[Any]]:
            inputs = padded([ids[i] for i in batch], self.padding)
            found = self.run(inputs | {"words": self.words[inputs["input_ids"]]})
            mask = inputs["attention_mask"]
            return [output.of(found, mask, np) for output in outputs], mask

        found = in_batches(encoded, lengths_of(ids).clip(min=1), self.budget, self.pool)
        return dict(zip(outputs, found, strict=True))

    def gives(self, texts: list[str], expected: NDArray[Any], tolerance: float) -> bool:
        """Whether its vectors are those, to within that share of their lengths."""
        errors = np.linalg.norm(self.encode(texts, [VECTOR])[VECTOR] - expected, axis=1)
        return bool((errors <= tolerance * np.linalg.norm(expected, axis=1)).all())

    def held(self) -> object:
        return self


@loaded_once
def engine_for(encoding: Encoding, hardware: Hardware, kept_in: Path) -> Engine:
    """Loads the engine. Whoever holds one on PyTorch does not try to convert the encoder again.

    `kept_in` is the conversion's place in the cache.
    """
    may_convert = encoding.max_length and (encoding.int8 or not hardware.gpu)
    conversion = _conversion(encoding, hardware, kept_in) if may_convert else None
    if encoding.int8:
        if not conversion:
            raise InputError(
                f"{encoding.pinned.origin} does not convert to ONNX, which int8 needs."
            )
        return OnnxEngine(conversion, encoding, hardware.threads, runtimes.in_int8)
    if conversion:
        halved = _in_bf16(conversion, encoding, hardware)
        return halved or OnnxEngine(conversion, encoding, hardware.threads)
    from gele_ray.encoders.sentence_network import TorchEngine, load_encoder

    network = load_encoder(encoding.pinned.folder)
    return TorchEngine(network, encoding.prefix, encoding.max_length, hardware)


def _in_bf16(conversion: pa.Table, encoding: Encoding, hardware: Hardware) -> Engine | None:
    """The engine in bf16, if that is faster here and only rounds this encoder's vectors."""
    if not hardware.gains_from_bf16(conversion["width"][0].as_py()):
        return None
    try:
        engine = OnnxEngine(conversion, encoding, hardware.threads, runtimes.in_bf16)
        if engine.gives(_PROBES, np.array(conversion["probed"][0].as_py()), BF16_TOLERANCE):
            return engine
        reason = "bf16 changes its vectors"
    except (ImportError, RuntimeError) as error:
        reason = f"OpenVINO cannot run it: {error!r:.200}"
    log(f"{encoding.pinned.origin} stays in float32, as {reason}")
    return None


def _conversion(encoding: Encoding, hardware: Hardware, kept_in: Path) -> pa.Table | None:
    """Reads it from the cache, or makes it."""
    pinned, name = encoding.pinned, kept_in.relative_to(cache.root()).as_posix()
    found = _stored(name)
    if found is None and not hardware.threads:  # a caller must neither wait for nor fill the cache
        return _converted(encoding)
    if pinned.home and not pinned.is_intact:  # an export must not use another encoder's cache
        return _converted(encoding)
    if found is not None:
        return found
    with cache.locked(name):
        if (found := _stored(name)) is not None:  # by another worker, meanwhile
            return found
        if (made := _converted(encoding)) is not None:
            cache.write_table(name, made.replace_schema_metadata({_TRIED: _versions()}))
    return made and _stored(name)  # as a mapped file, so that its own copy is freed


def _stored(name: str) -> pa.Table | None:
    """An empty table says that the encoder does not convert, but only with the same libraries."""
    with suppress(OSError):  # predicting needs no cache
        if cache.has_table(name):
            table = cache.read_table(name)
            is_current = len(table) or table.schema.metadata.get(_TRIED) == _versions()
            if is_current and table.schema == _SCHEMA:
                return table
    return None


def _converted(encoding: Encoding) -> pa.Table | None:
    """Returns a row that gives sentence-transformers' vectors, or no row if there is none.

    It is None after a failure of the machine, which says nothing about the encoder.
    """
    from gele_ray.encoders.sentence_network import SentenceNetwork, new_encoder

    pinned, max_length = encoding.pinned, encoding.max_length
    assert max_length
    network = new_encoder(pinned.folder)  # not the shared one, so that its memory is freed
    if sum(parameter.numel() for parameter in network.parameters()) > MOST_PARAMETERS:
        return _SCHEMA.empty_table()
    texts = [*_PROBES, "It was long, but good. " * max_length]
    expected = SentenceNetwork(network, encoding.prefix, max_length).encode(texts, [VECTOR])[VECTOR]
    try:
        conversion = _traced(network, max_length, expected[: len(_PROBES)])
        del network
        if not OnnxEngine(conversion, encoding, threads=1).gives(texts, expected, TOLERANCE):
            raise ValueError("its vectors differ")
    except Exception as error:  # the three libraries have no base class for their errors
        if _may_pass(error):
            log(f"{pinned.origin} stays on PyTorch this time, as converting failed: {error!r:.200}")
            return None
        log(f"{pinned.origin} stays on PyTorch, as it does not convert to ONNX: {error!r:.200}")
        return _SCHEMA.empty_table()
    return conversion


def _traced(network: Any, max_length: int, probed: NDArray[Any]) -> pa.Table:
    from gele_ray.encoders.onnx_conversion import graph_inputs, standalone_tokenizer, write_graph
    from gele_ray.encoders.sentence_network import LayersGraph

    module, tokenizer = LayersGraph(network), standalone_tokenizer(network.tokenizer, max_length)
    words, sample = module.word_vectors(), graph_inputs(tokenizer, ["a", "a b c"])
    sample["words"] = words[sample["input_ids"]]
    write_graph(module, sample, "vectors", graph := io.BytesIO())
    row = {
        "graph": [graph.getvalue()],
        "words": pa.LargeListArray.from_arrays([0, words.size], words.ravel()),
        "width": [words.shape[1]],
        "tokenizer": [tokenizer.to_str()],
        "padding": [padding_id(network.tokenizer)],
        "probed": [probed.tolist()],
    }
    return pa.table(row, _SCHEMA)


def _may_pass(error: BaseException | None) -> bool:
    """Whether it comes from the machine or the installation, even if a library has wrapped it."""
    if error is None:
        return False
    if isinstance(error, MemoryError | OSError | ImportError) or _SHORTAGE.search(str(error)):
        return True
    return _may_pass(error.__cause__ or error.__context__)


def _versions() -> bytes:
    found = (own for name in _LIBRARIES for own in metadata.distributions(name=name))
    return " ".join(f"{own.name}=={own.version}" for own in found).encode()


def _callers_threads() -> int:
    """As many as torch has in this process, or would start with."""
    if torch := sys.modules.get("torch"):
        return int(torch.get_num_threads())
    from joblib import cpu_count  # which knows a container's limit

    given = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
    return (given.isdigit() and int(given)) or int(cpu_count(only_physical_cores=True))
