"""Identifies the languages of a dataset's texts, with py3langid."""

from collections import Counter
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from gele_ray.common.cache import read_table
from gele_ray.data.corpus import Corpus
from gele_ray.task.inputs import Inputs

SAMPLE_ROWS, SAMPLE_CHARACTERS = 1000, 500  # of each split, and of each text
ODDS_AGAINST_ENGLISH = 100  # below these, a short English text often passes for something else
# Shares of a split. The first is well above the 1% of English comments that are taken for foreign.
LEAST_FOREIGN, LEAST_ENGLISH = 0.05, 0.2
LEAST_TEXTS = 3  # so that one stray text does not decide for a small split
NAMED_ABOVE = 0.3  # a less probable language is only known not to be English

ENGLISH, UNKNOWN = "en", "und"
_LIKE_ENGLISH = {ENGLISH, "pcm"}  # informal English is often taken for Nigerian Pidgin
_NO_LANGUAGE = "zxx"  # numbers, addresses and markup
# fmt: off
_NAMES = {
    "ar": "Arabic", "bn": "Bengali", "cs": "Czech", "da": "Danish", "de": "German", "el": "Greek",
    "en": "English", "es": "Spanish", "fa": "Persian", "fi": "Finnish", "fr": "French",
    "he": "Hebrew", "hi": "Hindi", "hu": "Hungarian", "id": "Indonesian", "it": "Italian",
    "ja": "Japanese", "ko": "Korean", "ms": "Malay", "nl": "Dutch", "no": "Norwegian",
    "pl": "Polish", "pt": "Portuguese", "ro": "Romanian", "ru": "Russian", "sv": "Swedish",
    "th": "Thai", "tr": "Turkish", "uk": "Ukrainian", "vi": "Vietnamese", "zh": "Chinese",
    UNKNOWN: "not recognised",
}
# fmt: on


@dataclass(frozen=True)
class Languages:
    """For each split, its sampled texts by language. Those too short to tell are left out."""

    splits: dict[str, Counter[str]]

    @classmethod
    def of(cls, corpus: Corpus) -> "Languages":
        return cls(
            {
                name: _counted(split.texts_file, split.inputs)
                for name, split in corpus.splits.items()
            }
        )

    @property
    def has_foreign(self) -> bool:
        return any(_has_foreign(counts) for counts in self.splits.values())

    @property
    def has_english(self) -> bool:
        """True also where nothing can be told."""
        return not self.has_foreign or any(map(_has_english, self.splits.values()))

    @property
    def mostly_english(self) -> bool:
        train = self.splits["train"]
        return not self.has_foreign or 2 * train[ENGLISH] >= train.total()

    def __str__(self) -> str:
        """Such as `German`, or `English in train; German in cross`."""
        if not self.has_foreign:
            return "English" if any(self.splits.values()) else "not recognised"
        usual = self.splits["train"]
        found = {"train": _described(usual)}
        for name, counts in self.splits.items():
            if counts and _kinds(counts) != _kinds(usual):
                found[name] = _described(counts)
        if len(found) == 1:
            return found["train"]
        return "; ".join(f"{languages} in {name}" for name, languages in found.items())


def _has_foreign(counts: Counter[str]) -> bool:
    return _amounts_to(counts.total() - counts[ENGLISH], LEAST_FOREIGN, counts.total())


def _has_english(counts: Counter[str]) -> bool:
    return _amounts_to(counts[ENGLISH], LEAST_ENGLISH, counts.total())


def _kinds(counts: Counter[str]) -> tuple[bool, bool]:
    return _has_english(counts), _has_foreign(counts)


def _amounts_to(texts: int, share: float, total: int) -> bool:
    return texts >= max(share * total, LEAST_TEXTS) or texts > total / 2


def _described(counts: Counter[str]) -> str:
    shares = {code: texts / counts.total() for code, texts in counts.most_common(3)}
    main = {_NAMES.get(code, repr(code)): s for code, s in shares.items() if s >= LEAST_FOREIGN}
    if max(main.values(), default=0) > 1 - LEAST_FOREIGN:
        return next(iter(main))
    parts = [f"{share:.0%} {name}" for name, share in main.items()]
    return ", ".join(parts) or ("many languages" if counts else _NAMES[UNKNOWN])


@cache  # the file is named after its content
def _counted(texts_file: str, inputs: Inputs) -> Counter[str]:
    texts = inputs.words(read_table(texts_file)["text"])
    rows = np.random.RandomState(0).permutation(len(texts))[:SAMPLE_ROWS]
    found = (_language(texts[int(row)].as_py()[:SAMPLE_CHARACTERS]) for row in rows)
    return Counter(filter(None, found))


def _language(text: str) -> str | None:
    if not any(map(str.isalpha, text)):
        return None
    ranked = _identifier().rank(text)
    code, probability = ranked[0]
    if code in _LIKE_ENGLISH:
        return ENGLISH
    if code == _NO_LANGUAGE or probability < ODDS_AGAINST_ENGLISH * dict(ranked)[ENGLISH]:
        return None
    return str(code) if probability >= NAMED_ABOVE else UNKNOWN


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
