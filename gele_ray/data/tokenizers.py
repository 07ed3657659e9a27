"""Tokenizers. None of them downloads anything."""

import re
from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

import pyarrow as pa

from gele_ray.data.features import Featurizer
from gele_ray.hardware import Hardware

# The GELE authors' code sets these characters apart before it calls NLTK.
_SET_APART = re.compile(r"([-/.:*~+=,`\\])")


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
        from nltk.tokenize import NLTKWordTokenizer, PunktSentenceTokenizer

        sentences, words = PunktSentenceTokenizer(), NLTKWordTokenizer()
        for text in texts:
            parts = sentences.tokenize(_SET_APART.sub(r" \1 ", text))
            yield [word for sentence in parts for word in words.tokenize(sentence)]


@dataclass(frozen=True)
class SpacyWords(Tokenizer):
    """The rules of spaCy's blank English, case kept."""

    def key(self) -> str:
        return "spacy-1"

    def split(self, texts: list[str]) -> Iterable[list[str]]:
        tokenizer = _spacy_tokenizer()
        return ([token.text for token in tokenizer(text) if not token.is_space] for text in texts)


@cache
def _spacy_tokenizer() -> Any:
    import spacy

    return spacy.blank("en").tokenizer


@dataclass(frozen=True)
class WholeText(Featurizer):
    """For a model that tokenizes by itself."""

    activity = "Copying"

    def key(self) -> str:
        return "text-1"

    def columns(self) -> frozenset[str]:
        return frozenset({"text"})

    def compute(self, texts: list[str], hardware: Hardware) -> pa.Table:
        return pa.table({"text": pa.array(texts, pa.large_string())})

    def flops(self, words: float) -> float:
        return 0
