"""Turns texts into a pretrained tokenizer's ids.

A long text is cut before it is tokenized, so that the work grows only with what is read.
"""

import math
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Any

import pyarrow as pa
import regex

from gele_ray.common.hardware import Hardware
from gele_ray.common.hashing import digest
from gele_ray.data.inspection import UNSPACED
from gele_ray.features.featurizer import Featurizer
from gele_ray.features.pretrained import Pinned
from gele_ray.task.inputs import Inputs

# What stands between spaces, or one character of a script without them. It is a token or more.
_WORD = rf"[^\s{UNSPACED}]+|\S"
_FORWARDS, _BACKWARDS = regex.compile(_WORD), regex.compile(_WORD, regex.REVERSE)
WORDS_PER_TOKEN = 2  # a generous bound: a tokenizer may drop a word of control characters

REVISION = 1


def start_of(text: str, tokens: int) -> str:
    """Returns a start of the text that gives its first tokens, so many or more."""
    last = _word_at(_FORWARDS, text, WORDS_PER_TOKEN * tokens)
    return text[: last.end()] if last else text


def both_ends_of(text: str, tokens: int) -> str:
    """Returns the text less its middle. So many tokens at each end stay as they are."""
    start, end = start_of(text, tokens), _word_at(_BACKWARDS, text, WORDS_PER_TOKEN * tokens)
    return f"{start} {text[end.start() :]}" if end and end.start() > len(start) else text


@dataclass(frozen=True)
class Pieces:
    """A way to read a text's first `most_words`: in even pieces of at most so many `words`."""

    words: int
    most_words: int

    def of(self, text: str) -> list[str]:
        spans = [word.span() for word in islice(_FORWARDS.finditer(text), self.most_words)]
        if not (count := math.ceil(len(spans) / self.words)):
            return [""]
        bounds = [len(spans) * number // count for number in range(count + 1)]
        return [text[spans[first][0] : spans[end - 1][1]] for first, end in pairwise(bounds)]

    def expected(self, length: float) -> float:
        """About how many it makes of texts of this mean length, for forecasts."""
        return max(min(length, self.most_words) / self.words, 1)


def _word_at(pattern: regex.Pattern, text: str, number: int) -> regex.Match | None:
    return next(islice(pattern.finditer(text), number, None), None) if len(text) > number else None


def token_ids(tokenizer: Any, texts: list[str], max_length: int, tail: int = 0) -> list[list[int]]:
    """Each text's ids, within the limit and never empty. `tail` of them are from its end."""
    if tail:
        ids = tokenizer([both_ends_of(t, max_length) for t in texts], verbose=False)["input_ids"]
        ids = [i[: max_length - tail] + i[-tail:] if len(i) > max_length else i for i in ids]
    else:
        starts = [start_of(text, max_length) for text in texts]
        ids = tokenizer(starts, truncation=True, max_length=max_length)["input_ids"]
    return [text_ids or [tokenizer.unk_token_id or 0] for text_ids in ids]


def pair_tokens(tokenizer: Any, pairs: list[list[str]], max_length: int) -> dict[str, Any]:
    """Each pair's `ids` in the tokenizer's own form, and their `types`. The longer side is cut."""
    firsts, seconds = ([start_of(pair[side], max_length) for pair in pairs] for side in (0, 1))
    if not tokenizer.num_special_tokens_to_add(pair=True):  # a decoder's has no such form
        seconds = [(tokenizer.eos_token or "\n") + second for second in seconds]
    options = {"truncation": "longest_first", "return_token_type_ids": True, "verbose": False}
    found = tokenizer(firsts, seconds, max_length=max_length, **options)
    return {"ids": found["input_ids"], "types": found["token_type_ids"]}


def padding_id(tokenizer: Any) -> int:
    """A decoder's tokenizer may have no token for padding."""
    known = tokenizer.pad_token_id, tokenizer.eos_token_id, 0
    return next(int(token) for token in known if token is not None)


@dataclass(frozen=True)
class TokenIds(Featurizer):
    """Each text's `ids`, with the model's special tokens. Those of a pair also have `types`."""

    pinned: Pinned
    max_length: int
    tail: int = 0  # so many of a longer text's ids are from its end
    pair: Inputs | None = None  # the fields of the pairs that it is given

    def key(self) -> str:
        parts = [self.pinned.key, self.max_length, *([self.tail] if self.tail else [])]
        return f"{'pairs' if self.pair else 'tokens'}-{digest(REVISION, *parts)}"

    def columns(self) -> frozenset[str]:
        return frozenset({"ids", "types"} if self.pair else {"ids"})

    def about(self) -> str:
        last = f" and last {self.tail}" if self.tail else ""
        return f"first {self.max_length - self.tail}{last} tokens, from {self.pinned.origin}"

    def pretrained(self) -> Pinned:
        return self.pinned

    def compute(self, texts: list[str], hardware: Hardware) -> pa.Table:
        tokenizer = self.load(hardware)
        if self.pair:
            pairs = [self.pair.parts(text).texts for text in texts]
            found = pair_tokens(tokenizer, pairs, self.max_length)
        else:
            found = {"ids": token_ids(tokenizer, texts, self.max_length, self.tail)}
        return pa.table({name: pa.array(v, pa.list_(pa.int32())) for name, v in found.items()})

    def load(self, hardware: Hardware) -> object:
        from gele_ray.encoders.transformer import load_tokenizer

        return load_tokenizer(self.pinned.folder)

    def flops(self, words: float) -> float:
        return 1e5 * words
