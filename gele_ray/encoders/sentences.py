"""A sentence encoder's vectors as features, and all that is known of it without running it."""

import math
import re
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gele_ray.common import cache
from gele_ray.common.hardware import Hardware
from gele_ray.common.hashing import digest
from gele_ray.encoders.batching import Encoded
from gele_ray.encoders.config import Architecture, json_file, remembered
from gele_ray.encoders.engines import Encoding, Engine, engine_for
from gele_ray.encoders.files import MODULES
from gele_ray.encoders.outputs import VECTOR, Output
from gele_ray.encoders.tokens import Pieces
from gele_ray.features.featurizer import EncoderPass, Features, matrix_column
from gele_ray.features.pretrained import Pinned

REVISION = 1
LOOKUP_FLOPS = 1e5  # for a word of static embeddings: mostly the time of tokenizing it
TASK = "Classify the given text"  # for an encoder that follows an instruction

_INSTRUCTION = re.compile(r"Instruct: .*(\nQuery: ?)", re.DOTALL)
# Prompts that only the model cards give, by the model's name in lower case.
_BY_NAME = {
    r"(multilingual-)?e5-(small|base|large)(-v\d|-unsupervised)?": "query: ",
    r".*e5-.*instruct.*|gte-qwen.*instruct.*": f"Instruct: {TASK}\nQuery: ",
    r"qwen3-embedding.*": f"Instruct: {TASK}\nQuery:",
    r"nomic-embed-text.*|modernbert-embed-.*": "classification: ",
}
# The last part of a name or a path, or the name within a path into Hugging Face's cache.
_NAME = re.compile(r"(?:models--[^/]*--)?([^/]*)(?:/snapshots/[0-9a-f]{40})?$")


@dataclass(frozen=True)
class SentenceVectors(EncoderPass):
    """The `outputs` of one pass. A text's `vector` is what sentence-transformers gives."""

    prefix: str
    max_length: int | None  # None for an encoder that has no limit
    outputs: frozenset[Output] = field(default=frozenset({VECTOR}), kw_only=True)
    int8: bool = field(default=False, kw_only=True)

    def key(self) -> str:
        rounded = ["int8"] if self.int8 else []
        return (
            f"sentences-{digest(REVISION, self.pinned.key, self.prefix, self.max_length, *rounded)}"
        )

    def columns(self) -> frozenset[str]:
        return frozenset(output.name for output in self.outputs)

    def joined(self, other: Self) -> Self:
        return replace(self, outputs=self.outputs | other.outputs)

    def about(self) -> str:
        part = f"first {self.max_length} tokens" if self.max_length else "whole texts"
        return f"{part}, from {self.pinned.origin}{' in int8' if self.int8 else ''}"

    def engine(self, hardware: Hardware) -> Engine:
        plain = SentenceVectors(self.pinned, self.prefix, self.max_length)
        encoding = Encoding(self.pinned, self.prefix, self.max_length, self.int8)
        return engine_for(encoding, hardware, cache.root() / "engines" / f"{plain.key()}.arrow")

    def compute(self, texts: list[str], hardware: Hardware) -> pa.Table:
        found = self.engine(hardware).encode(texts, sorted(self.outputs))
        return pa.table({output.name: _column(values) for output, values in found.items()})

    def load(self, hardware: Hardware) -> object:
        return self.engine(hardware).held()

    def flops(self, words: float) -> float:
        architecture = facts_of(self.pinned).architecture
        if architecture is None or self.max_length is None:
            return LOOKUP_FLOPS * words
        return self._tokens(words) * architecture.token_flops

    def stored_bytes(self, words: float) -> float:
        counts = (
            self._tokens(words) if o.kind == "states" else o.number or 1 for o in self.outputs
        )
        return 4 * facts_of(self.pinned).width * sum(counts)

    def _tokens(self, words: float) -> float:
        return min(1.1 * words + 2, self.max_length or math.inf)


def _column(values: Encoded) -> pa.Array:
    if not isinstance(values, list):
        return matrix_column(values)
    bounds = np.cumsum([0, *(states.size for states in values)])
    return pa.LargeListArray.from_arrays(bounds, np.concatenate(values).ravel())


@dataclass(frozen=True)
class PieceVectors(SentenceVectors):
    """A vector for each piece of a text, one after another in `pieces`. Each of its `outputs` is
    pooled over the pieces, as it is over a piece's tokens."""

    pieces: Pieces

    def key(self) -> str:
        return f"pieces-{digest(super().key(), self.pieces.words, self.pieces.most_words)}"

    def columns(self) -> frozenset[str]:
        return super().columns() | {"pieces"}

    def about(self) -> str:
        return f"first {self.pieces.most_words:,} words in pieces, from {self.pinned.origin}"

    def compute(self, texts: list[str], hardware: Hardware) -> pa.Table:
        pieces = [self.pieces.of(text) for text in texts]
        # An explanation asks for hundreds of versions of a text, which share most pieces.
        numbers = {piece: n for n, piece in enumerate(dict.fromkeys(chain.from_iterable(pieces)))}
        found = self.engine(hardware).encode(list(numbers), sorted({VECTOR, *self.outputs}))
        places = [numbers[piece] for piece in chain.from_iterable(pieces)]
        bounds = np.cumsum([0, *map(len, pieces)])
        vectors = matrix_column(found[VECTOR][places])
        columns = {"pieces": pa.LargeListArray.from_arrays(bounds, vectors)}
        for output in self.outputs:
            by_text = np.split(found[output][places], bounds[1:-1])
            pool = np.max if output.kind == "maxima" else np.mean
            columns[output.name] = matrix_column(np.stack([pool(text, axis=0) for text in by_text]))
        return pa.table(columns)

    def flops(self, words: float) -> float:
        return self.pieces.expected(words) * super().flops(min(words, self.pieces.words))

    def stored_bytes(self, words: float) -> float:
        pieces = 4 * facts_of(self.pinned).width * self.pieces.expected(words)
        return pieces + super().stored_bytes(words)


def piece_vectors_of(features: Features) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """Returns the vectors, (pieces, width), and where each text's begin and the last one's end."""
    counts = np.zeros(len(features), dtype=np.int64)
    for texts, part in features.parts("pieces"):
        counts[texts] = part.value_lengths().to_numpy()
    bounds = np.r_[0, np.cumsum(counts)]
    width = features.shards[0].schema.field("pieces").type.value_type.list_size
    found = np.empty((bounds[-1], width), dtype=np.float32)
    for texts, part in features.parts("pieces"):
        moves = bounds[texts] - (np.cumsum(counts[texts]) - counts[texts])
        places = np.arange(counts[texts].sum()) + moves.repeat(counts[texts])
        found[places] = part.flatten().flatten().to_numpy().reshape(-1, width)
    return found, bounds


@dataclass(frozen=True)
class EncoderFacts:
    """`architecture` is None for an encoder with no transformer, such as static embeddings."""

    width: int
    architecture: Architecture | None
    max_length: int | None
    prompts: dict[str, str]
    default_prompt_name: str | None = None


def facts_of(pinned: Pinned) -> EncoderFacts:
    if MODULES in pinned.names:
        found = remembered("encoder-facts", pinned, _ask_the_library)
        sizes = found["architecture"]
        named = sizes and replace(Architecture(**sizes), origin=pinned.origin)
        return replace(EncoderFacts(**found), architecture=named)
    architecture = Architecture.of(pinned)  # a plain encoder, which need not be loaded for this
    max_length = json_file(pinned, "sentence_bert_config.json").get("max_seq_length")
    max_length = max_length or json_file(pinned, "tokenizer_config.json").get("model_max_length")
    published = json_file(pinned, "config_sentence_transformers.json")
    prompts = published.get("prompts") or {}, published.get("default_prompt_name")
    return EncoderFacts(architecture.width, architecture, max_length, *prompts)


def _ask_the_library(pinned: Pinned) -> dict[str, Any]:
    from gele_ray.encoders.sentence_network import ask_the_library

    return ask_the_library(pinned)


def prompt_of(facts: EncoderFacts, origin: str) -> str:
    """The text that an encoder's makers put before a text that is to be classified.

    A prompt that is only for search queries is not used: its makers give other texts none.
    """
    prompts = {name.lower(): prompt for name, prompt in facts.prompts.items() if prompt}
    for name in (facts.default_prompt_name, "classification"):
        if name and name.lower() in prompts:
            return prompts[name.lower()]
    model_name = _NAME.findall(origin.replace("\\", "/").lower())[0]
    for pattern, prompt in _BY_NAME.items():
        if re.fullmatch(pattern, model_name):
            return prompt
    for prompt in prompts.values():
        if instruction := _INSTRUCTION.fullmatch(prompt):
            return f"Instruct: {TASK}{instruction[1]}"
    # An encoder that marks documents too has never seen a text without a prompt.
    marks_documents = prompts.keys() & {"document", "passage", "corpus"}
    return prompts.get("query", "") if marks_documents else ""
