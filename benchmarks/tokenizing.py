"""Tokenizing against NLTK called on each whole text, on a file of yours or on generated text.

python -m benchmarks.tokenizing [FILE ...]

Each line of a file is a text. The last figure is for all lines joined, cut at 50,000 words.
"""

import re
import sys
import time
from pathlib import Path

import numpy as np
from nltk.tokenize import NLTKWordTokenizer, PunktSentenceTokenizer

from gele_ray.features.tokenizers import nltk_words as ours

SENTENCES, WORDS = PunktSentenceTokenizer(), NLTKWordTokenizer()


def plain_nltk(text):
    parts = SENTENCES.tokenize(re.sub(r"([-/.:*~+=,`\\])", r" \1 ", text))
    return [word for sentence in parts for word in WORDS.tokenize(sentence)]


def timed(tokenize, texts):
    began = time.process_time()
    return [tokenize(text) for text in texts], time.process_time() - began


def compare(title, texts):
    ours._remembered.cache_clear()
    (expected, before), (found, after) = timed(plain_nltk, texts), timed(ours.nltk_words, texts)
    assert found == expected
    print(f"{title}: NLTK {before:.3f} s, ours {after:.3f} s, {before / after:.1f}x, same tokens")


def main():
    ranks = np.random.default_rng(0).zipf(1.2, (20_000, 20)) % 50_000
    generated = [" ".join(f"w{rank}" for rank in own) + ", ok" for own in ranks]
    files = {name: Path(name).read_text(errors="replace").splitlines() for name in sys.argv[1:]}
    for name, texts in (files or {"generated": generated}).items():
        compare(f"{Path(name).name}, {len(texts):,} texts", texts)
        compare("  as one document", [" ".join(" ".join(texts).split()[:50_000])])


if __name__ == "__main__":
    main()
