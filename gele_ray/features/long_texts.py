"""Cuts a long text before it is tokenized, so that the work grows only with what is read."""

import math
from itertools import islice, pairwise

import regex

from gele_ray.data.inspection import UNSPACED

# What stands between spaces, or one character of a script without them. It is a token or more.
_WORD = rf"[^\s{UNSPACED}]+|\S"
_FORWARDS, _BACKWARDS = regex.compile(_WORD), regex.compile(_WORD, regex.REVERSE)
WORDS_PER_TOKEN = 2  # a generous bound: a tokenizer may drop a word of control characters


def start_of(text: str, tokens: int) -> str:
    """Returns a start of the text that gives its first tokens, so many or more."""
    last = _word_at(_FORWARDS, text, WORDS_PER_TOKEN * tokens)
    return text[: last.end()] if last else text


def both_ends_of(text: str, tokens: int) -> str:
    """Returns the text less its middle. So many tokens at each end stay as they are."""
    start, end = start_of(text, tokens), _word_at(_BACKWARDS, text, WORDS_PER_TOKEN * tokens)
    return f"{start} {text[end.start() :]}" if end and end.start() > len(start) else text


def pieces_of(text: str, words: int, most_words: int) -> list[str]:
    """Cuts the text's first `most_words` into even pieces of at most so many words."""
    spans = [word.span() for word in islice(_FORWARDS.finditer(text), most_words)]
    count = math.ceil(len(spans) / words)
    bounds = [len(spans) * number // count for number in range(count + 1)] if spans else []
    return [text[spans[first][0] : spans[end - 1][1]] for first, end in pairwise(bounds)] or [""]


def expected_pieces(length: float, words: int, most_words: int) -> float:
    """About how many pieces `pieces_of` makes of texts of this mean length, for forecasts."""
    return max(min(length, most_words) / words, 1)


def _word_at(pattern: regex.Pattern, text: str, number: int) -> regex.Match | None:
    return next(islice(pattern.finditer(text), number, None), None) if len(text) > number else None
