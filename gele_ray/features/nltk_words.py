"""NLTK's tokens, with NLTK called only on what is not a plain word.

A plain word is letters and digits between spaces. It is its own token, and what NLTK makes of the
text beside it does not depend on which word it is. So each stretch between two plain words, such as
` don't ` or ` . " `, is tokenized once with stand-ins for them, and remembered. Longer words inside
a stretch get stand-ins too, so that ` (Reuters) ` and ` (Nasdaq) ` are one stretch.
"""

import re
from functools import cache, lru_cache
from typing import Any

# The GELE authors' code sets these characters apart before it calls NLTK. As the full stop is one,
# no word is an abbreviation or an initial to the sentence splitter.
_SET_APART = re.compile(r"[-/.:*~+=,`\\]")
_CONTRACTION = "(?i:cannot|gimme|gonna|gotta|lemme|wanna)"  # NLTK cuts these in two
_PLAIN_WORD = rf"(?!{_CONTRACTION})[^\W_]++(?!\S)"
_STRETCH = re.compile(rf"(?<!\s)(?:(?:^|\s++)(?!{_PLAIN_WORD})\S++)+\s*+")
# Not the words of "didn't", "more'n" and "'twas", at which NLTK looks.
_INNER_WORD = re.compile(rf"\b(?!{_CONTRACTION}|(?i:more|twas))[A-Za-z0-9]{{4,}}+\b(?!'[tT])")
_STAND_IN = "qqqq"
_LONGEST_REMEMBERED = 100  # characters


def nltk_words(text: str) -> list[str]:
    text = _SET_APART.sub(r" \g<0> ", text)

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
    sentences, words = _tokenizers()
    start, end = "x" if after_word else "", "x" if before_word else ""
    parts = sentences.tokenize(start + stretch + end)
    tokens = [token for sentence in parts for token in words.tokenize(sentence)]
    return f" {' '.join(tokens[after_word : len(tokens) - before_word])} "


_remembered = lru_cache(maxsize=100_000)(_spaced_tokens)


@cache
def _tokenizers() -> tuple[Any, Any]:
    from nltk.tokenize import NLTKWordTokenizer, PunktSentenceTokenizer

    return PunktSentenceTokenizer(), NLTKWordTokenizer()
