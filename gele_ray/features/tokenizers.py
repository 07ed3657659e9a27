"""Tokenizers. None of them downloads anything."""

import re
from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import pyarrow as pa

from gele_ray.common.hardware import Hardware
from gele_ray.features.featurizer import Featurizer

# Scripts without spaces between words: Chinese, Japanese, Thai, Lao, Khmer and Burmese.
_UNSPACED = re.compile(
    r"([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3001-\u30ff\u3400-\u9fff\uf900-\ufaff"
    r"\uff00-\uff9f\U00020000-\U0003ffff])"
)
# What a word processor makes of quotes, hyphens, three dots and spaces.
_PLAIN_MARKS = {"\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"', "\u2013": "-"}
_PLAIN_MARKS |= {"\u2026": "...", "\xa0": " "}
# No word is this long, and the tokenizers' time grows with the square of such a run.
_OVERLONG_WORD = re.compile(r"(?<!\S)(\S{200})\S+")

# The GELE authors' code sets these characters apart before it calls NLTK. As the full stop is one,
# no word is an abbreviation or an initial to the sentence splitter.
_SET_APART = re.compile(r"([-/.:*~+=,`\\])")
_CONTRACTION = "(?i:cannot|gimme|gonna|gotta|lemme|wanna)"  # NLTK cuts these in two
_PLAIN_WORD = rf"(?!{_CONTRACTION})[^\W_]++(?!\S)"
_STRETCH = re.compile(rf"(?<!\s)(?:(?:^|\s++)(?!{_PLAIN_WORD})\S++)+\s*+")
# Not the words of "didn't", "more'n" and "'twas", at which NLTK looks.
_INNER_WORD = re.compile(rf"\b(?!{_CONTRACTION}|(?i:more|twas))[A-Za-z0-9]{{4,}}+\b(?!'[tT])")
_STAND_IN = "qqqq"
_LONGEST_REMEMBERED = 100  # characters


def split_words(text: str) -> list[str]:
    return _spaced(text).split()


def _spaced(text: str) -> str:
    """Puts spaces around characters of unspaced scripts, and makes typographic marks ASCII."""
    if not text.isascii():
        for mark, plain in _PLAIN_MARKS.items():  # `translate` is far slower
            text = text.replace(mark, plain)
        text = " ".join(_UNSPACED.split(text))
    return _OVERLONG_WORD.sub(r"\1", text)


def _start_of(text: str, words: int) -> str:
    """Cuts a text after so many of the words that stand between spaces."""
    parts = text.split(maxsplit=words)
    return text if len(parts) <= words else text[: -len(parts[-1])]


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

    max_words: int | None = None  # between spaces, so each is a token or more

    def key(self) -> str:
        return f"nltk-1-first-{self.max_words}" if self.max_words else "nltk-1"

    def split(self, texts: list[str]) -> Iterable[list[str]]:
        if most := self.max_words:  # twice, as a script without spaces only gets them in between
            return (nltk_words(_start_of(_spaced(_start_of(text, most)), most)) for text in texts)
        return (nltk_words(_spaced(text)) for text in texts)

    def flops(self, words: float) -> float:
        return 6e4 * min(words, self.max_words or words)

    def stored_bytes(self, words: float) -> float:
        return super().stored_bytes(min(words, self.max_words or words))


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


def nltk_words(text: str) -> list[str]:
    """NLTK's tokens, with NLTK called only on what is not a plain word.

    A plain word is letters and digits between spaces. It is its own token, and what NLTK makes of
    the text beside it does not depend on which word it is. So each stretch between two plain words,
    such as ` don't ` or ` . " `, is tokenized once with stand-ins for them, and remembered. Longer
    words inside a stretch get stand-ins too, so that ` (Reuters) ` and ` (Nasdaq) ` are one.
    """
    text = " ".join(_SET_APART.split(text))

    def tokenized(found: re.Match[str]) -> str:
        stretch, sides = found[0], (found.start() > 0, found.end() < len(text))
        if len(stretch) > _LONGEST_REMEMBERED or _STAND_IN in stretch:
            return _spaced_tokens(stretch, *sides)
        tokens = _remembered(_INNER_WORD.sub(_STAND_IN, stretch), *sides)
        for word in _INNER_WORD.findall(stretch):
            tokens = tokens.replace(_STAND_IN, word, 1)
        return tokens

    return _STRETCH.sub(tokenized, text).split()


def _spaced_tokens(stretch: str, after_word: bool, before_word: bool) -> str:
    sentences, words = _nltk_tokenizers()
    start, end = "x" if after_word else "", "x" if before_word else ""
    parts = sentences.tokenize(start + stretch + end)
    tokens = [token for sentence in parts for token in words.tokenize(sentence)]
    return f" {' '.join(tokens[after_word : len(tokens) - before_word])} "


_remembered = lru_cache(maxsize=100_000)(_spaced_tokens)


@cache
def _nltk_tokenizers() -> tuple[Any, Any]:
    from nltk.tokenize import NLTKWordTokenizer, PunktSentenceTokenizer

    return PunktSentenceTokenizer(), NLTKWordTokenizer()
