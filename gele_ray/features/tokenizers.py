"""Tokenizers. None of them downloads anything."""

import re
from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

import pyarrow as pa

from gele_ray.common.hardware import Hardware
from gele_ray.features.featurizer import Featurizer
from gele_ray.features.nltk_words import nltk_words

# Scripts without spaces between words: Chinese, Japanese, Thai, Lao, Khmer and Burmese.
_UNSPACED = re.compile(
    r"([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3001-\u30ff\u3400-\u9fff\uf900-\ufaff"
    r"\uff00-\uff9f\U00020000-\U0003ffff])"
)
# What a word processor makes of quotes, hyphens, three dots and spaces.
_PLAIN_MARKS = str.maketrans(
    {"\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"', "\u2013": "-", "\u2026": "..."}
    | {"\xa0": " "}
)
# No word is this long, and the tokenizers' time grows with the square of such a run.
_OVERLONG_WORD = re.compile(r"(?<!\S)(\S{200})\S+")


def split_words(text: str) -> list[str]:
    return _spaced(text).split()


def _spaced(text: str) -> str:
    """Puts spaces around characters of unspaced scripts, and makes typographic marks ASCII."""
    if not text.isascii():
        text = _UNSPACED.sub(r" \1 ", text.translate(_PLAIN_MARKS))
    return _OVERLONG_WORD.sub(r"\1", text)


@dataclass(frozen=True)
class Tokenizer(Featurizer):
    @abstractmethod
    def split(self, texts: list[str]) -> Iterable[list[str]]: ...

    def columns(self) -> frozenset[str]:
        return frozenset({"tokens"})

    def compute(self, texts: list[str], hardware: Hardware) -> pa.Table:
        lists = pa.array(list(self.split(texts)), pa.list_(pa.string()))
        compact = pa.ListArray.from_arrays(lists.offsets, lists.values.dictionary_encode())
        return pa.table({"tokens": compact})

    def flops(self, words: float) -> float:
        return 3e5 * words  # not arithmetic, but about as slow as this much of it


@dataclass(frozen=True)
class NltkWords(Tokenizer):
    """NLTK's word tokenizer behind an untrained sentence splitter, case kept."""

    def key(self) -> str:
        return "nltk-1"

    def split(self, texts: list[str]) -> Iterable[list[str]]:
        return (nltk_words(_spaced(text)) for text in texts)

    def flops(self, words: float) -> float:
        return 6e4 * words


@dataclass(frozen=True)
class SpacyWords(Tokenizer):
    """The tokenizer of spaCy's blank English pipeline, case kept."""

    load_seconds = 3  # most of it for torch, which spaCy imports

    def key(self) -> str:
        return "spacy-1"

    def split(self, texts: list[str]) -> Iterable[list[str]]:
        tokenizer = _spacy_tokenizer()
        documents = (tokenizer(_spaced(text)) for text in texts)
        return ([token.text for token in document if not token.is_space] for document in documents)


@cache
def _spacy_tokenizer() -> Any:
    import spacy

    return spacy.blank("en").tokenizer


@dataclass(frozen=True)
class WholeText(Featurizer):
    """Passes texts through unchanged, for a model that tokenizes by itself."""

    activity = "Copying"

    def key(self) -> str:
        return "text-1"

    def columns(self) -> frozenset[str]:
        return frozenset({"text"})

    def compute(self, texts: list[str], hardware: Hardware) -> pa.Table:
        return pa.table({"text": pa.array(texts, pa.large_string())})

    def flops(self, words: float) -> float:
        return 0
