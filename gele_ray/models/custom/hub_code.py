"""Tells whether a user's code draws on Hugging Face's models, without running it."""

import re

from gele_ray.models.source.code import Code

HUB_ADVICE = (
    "from_torch numbers the words of the train split in its own way, and a Hub encoder knows only "
    "its tokenizer's ids, so it would read other words. Use FineTuned(NAME) to train the encoder, "
    "or Embeddings(NAME) to keep it frozen."
)
_LIBRARIES = ("transformers", "sentence_transformers", "peft")


def is_from_the_hub(kind: type) -> bool:
    return any(base.__module__.partition(".")[0] in _LIBRARIES for base in kind.__mro__)


def names_hub_library(code: Code) -> bool:
    """The copy is a pickle, which spells out each module that the code imports or refers to."""
    names = "|".join(_LIBRARIES).encode()
    return bool(re.search(names, code.copy or "".join(code.files.values()).encode()))


def may_load_weights(code: Code) -> bool:
    return names_hub_library(code) or b"from_pretrained" in (code.copy or b"")
