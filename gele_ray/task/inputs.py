"""An input: one text, of any script and up to a stated length."""

import re

from gele_ray.common.errors import InputError
from gele_ray.common.units import place_name

MAX_TEXT_CHARACTERS = 1_000_000
_HALF_CHARACTER = re.compile(r"[\ud800-\udfff]")  # JSON can spell these, but UTF-8 cannot


def checked_text(text: str, source: str, line: int | str) -> str:
    """Returns the text as a model gets it, in a study and in an export alike."""
    if len(text) > MAX_TEXT_CHARACTERS:
        raise InputError(
            f"{source}, {place_name(line)}: the text is over {MAX_TEXT_CHARACTERS:,} characters, "
            "the limit. Cut it or leave it out."
        )
    return text if text.isascii() else _HALF_CHARACTER.sub("\N{REPLACEMENT CHARACTER}", text)
