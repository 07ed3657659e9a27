"""Takes the texts out of the one note in which earlier releases quoted them."""

import re

_QUOTES = re.compile(
    r"""(in more than one group): ['"].*(\. (?:Groups that share a text|The groups are split) )"""
)


def without_quotes(note: str) -> str:
    """Returns a stored note, or a line of a sweep's log, with no text in it."""
    return _QUOTES.sub(r"\1\2", note)
