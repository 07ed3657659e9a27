"""Tells whether a user's code draws on Hugging Face's models, without running it."""

import re
from typing import Literal

from gele_ray.models.source.code import Code

HUB_ADVICE = (
    "from_torch numbers the words of the train split in its own way, and a Hub encoder knows only "
    "its tokenizer's ids, so it would read other words. Give from_torch tokenizer=NAME: it then "
    "builds Module(classes, ...), and calls it with input_ids and attention_mask. Or use "
    "FineTuned(NAME), or Embeddings(NAME) to keep the encoder frozen."
)
_LIBRARIES = ("transformers", "sentence_transformers", "peft")

Loads = Literal["tokenizer", "weights", "sentence encoder"]


def is_from_the_hub(kind: type) -> bool:
    return any(base.__module__.partition(".")[0] in _LIBRARIES for base in kind.__mro__)


def names_hub_library(code: Code) -> bool:
    """The copy is a pickle, which spells out each module that the code imports or refers to."""
    names = "|".join(_LIBRARIES).encode()
    return bool(re.search(names, code.copy or "".join(code.files.values()).encode()))


def may_load_weights(code: Code) -> bool:
    return names_hub_library(code) or b"from_pretrained" in (code.copy or b"")


def what_it_loads(code: Code) -> Loads:
    """Which of a model's files the code may read. An installed library's is not in the copy."""
    if b"SentenceTransformer" in (copy := code.copy or b""):
        return "sentence encoder"
    loads_weights = b"from_pretrained" in copy or not code.defines_anything
    return "weights" if loads_weights else "tokenizer"
