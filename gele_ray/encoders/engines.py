"""Chooses what runs a frozen sentence encoder. The hardware alone decides, whoever asks.

On a CPU that is ONNX Runtime in float32, which is faster, and needs no torch once the encoder is
converted. A GPU, and an encoder that does not convert, get PyTorch. An engine is no part of a run's
id, so it must give sentence-transformers' vectors up to rounding.
"""

import io
import os
import re
import sys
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
from gele_ray.common.hardware import Hardware
from gele_ray.common.loaded import loaded_once
from gele_ray.common.terminal import log
from gele_ray.encoders.batching import ON_ONNX_RUNTIME, Rows, in_batches, lengths_of, padded
from gele_ray.encoders.tokens import padding_id, start_of
from gele_ray.features.pretrained import Pinned

MOST_PARAMETERS = 400_000_000  # ONNX holds at most 2 GB in one file
TOLERANCE = 1e-4  # of a vector's length
# A trace follows one path through the code, and the library may change a text before tokenizing.
_PROBES = ["", "a", " Crème BRÛLÉE,  12 × 3!\n", "天气很好 🙂", "It was long, but good. " * 3]  # noqa: RUF001
_SCHEMA = pa.schema({"graph": pa.large_binary(), "tokenizer": pa.string(), "padding": pa.int64()})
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


class Engine(Protocol):
    def encode(self, texts: list[str]) -> NDArray[np.float32]:
        """Returns the texts' vectors, (texts, width)."""

    def held(self) -> object:
        """While the result is kept, the engine stays loaded, on a GPU too."""


class OnnxEngine:
    """Runs a conversion: a `graph` from token ids to vectors, and a `tokenizer` as JSON."""

    def __init__(self, conversion: dict[str, Any], encoding: Encoding, threads: int) -> None:
        import onnxruntime
        from tokenizers import Tokenizer

        # In a worker, a thread for each batch gains more than several on one small batch do. In a
        # caller's process, the threads share each batch as torch's would, so one text is quick.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1 if threads else _callers_threads()
        options.add_session_config_entry("session.force_spinning_stop", "1")  # between calls
        options.log_severity_level = 4
        providers = ["CPUExecutionProvider"]
        self.session = onnxruntime.InferenceSession(conversion["graph"], options, providers)
        self.tokenizer = Tokenizer.from_str(conversion["tokenizer"])
        self.tokenizer.no_padding()
        self.encoding, self.padding = encoding, conversion["padding"]
        self.for_each = ThreadPoolExecutor(threads).map if threads > 1 else map

    def encode(self, texts: list[str]) -> NDArray[np.float32]:
        prefix, max_length = self.encoding.prefix, self.encoding.max_length
        assert max_length
        starts = [prefix + start_of(text, max_length) for text in texts]
        ids = [tokens.ids for tokens in self.tokenizer.encode_batch(starts)]

        def encoded(batch: Rows) -> Any:
            return self.session.run(None, padded([ids[i] for i in batch], self.padding))[0]

        return in_batches(encoded, lengths_of(ids).clip(min=1), ON_ONNX_RUNTIME, self.for_each)

    def held(self) -> object:
        return self


@loaded_once
def engine_for(encoding: Encoding, hardware: Hardware, kept_in: Path) -> Engine:
    """Loads the engine. Whoever holds one on PyTorch does not try to convert the encoder again.

    `kept_in` is the conversion's place in the cache.
    """
    may_convert = encoding.max_length and not hardware.gpu
    if may_convert and (conversion := _conversion(encoding, hardware, kept_in)):
        return OnnxEngine(conversion.to_pylist()[0], encoding, hardware.threads)
    from gele_ray.encoders.sentence_network import TorchEngine, load_encoder

    network = load_encoder(encoding.pinned.folder)
    return TorchEngine(network, encoding.prefix, encoding.max_length, hardware)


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
    return made


def _stored(name: str) -> pa.Table | None:
    """An empty table says that the encoder does not convert, but only with the same libraries."""
    with suppress(OSError):  # predicting needs no cache
        if cache.has_table(name):
            table = cache.read_table(name)
            if len(table) or table.schema.metadata.get(_TRIED) == _versions():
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
    expected = SentenceNetwork(network, encoding.prefix, max_length).encode(texts)
    try:
        conversion = _traced(network, max_length)
        found = OnnxEngine(conversion, encoding, threads=1).encode(texts)
        errors = np.linalg.norm(found - expected, axis=1)
        if not (errors <= TOLERANCE * np.linalg.norm(expected, axis=1)).all():
            raise ValueError("its vectors differ")
    except Exception as error:  # the three libraries have no base class for their errors
        if _may_pass(error):
            log(f"{pinned.origin} stays on PyTorch this time, as converting failed: {error!r:.200}")
            return None
        log(f"{pinned.origin} stays on PyTorch, as it does not convert to ONNX: {error!r:.200}")
        return _SCHEMA.empty_table()
    return pa.Table.from_pylist([conversion], _SCHEMA)


def _traced(network: Any, max_length: int) -> dict[str, Any]:
    from gele_ray.encoders.onnx_conversion import graph_inputs, standalone_tokenizer, write_graph
    from gele_ray.encoders.sentence_network import SentenceGraph

    sample = graph_inputs(standalone_tokenizer(network.tokenizer, None), ["a", "a b c"])
    write_graph(SentenceGraph(network), sample, "vectors", graph := io.BytesIO())
    return {
        "graph": graph.getvalue(),
        "tokenizer": standalone_tokenizer(network.tokenizer, max_length).to_str(),
        "padding": padding_id(network.tokenizer),
    }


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
