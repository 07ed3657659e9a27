"""fastText, on text in lower case with the punctuation set apart, as its tutorial advises. The best
of a few settings on validation is trained again with the validation rows."""

import re
import tempfile
from itertools import product
from pathlib import Path

import fasttext
from files import texts_and_labels, write_answers

CLASSES = sorted(set(texts_and_labels("train", "validation")[1]))
# With few threads it stops with "Encountered NaN", so it has its usual twelve on any cores.
FIXED = {"epoch": 50, "bucket": 200_000, "thread": 12, "verbose": 0}
SETTINGS = [
    {"lr": lr, "wordNgrams": words, "minn": least, "maxn": most}
    for lr, words, (least, most) in product((0.3, 1.0), (1, 2), ((0, 0), (3, 5)))
]


def line_of(text):
    return " ".join(re.findall(r"\w+|[^\w\s]", text.lower()))


def written(folder, *splits):
    lines = (
        f"__label__{CLASSES.index(label)} {line_of(text)}\n"
        for text, label in zip(*texts_and_labels(*splits), strict=True)
    )
    (path := Path(folder, "-".join(splits))).write_text("".join(lines), encoding="utf-8")
    return str(path)


with tempfile.TemporaryDirectory() as scratch:
    train, validation = written(scratch, "train"), written(scratch, "validation")

    def accuracy(settings):
        return fasttext.train_supervised(train, **settings, **FIXED).test(validation)[1]

    best = max(SETTINGS, key=accuracy)
    model = fasttext.train_supervised(written(scratch, "train", "validation"), **best, **FIXED)
found, _ = model.predict(list(map(line_of, texts_and_labels("test")[0])))
write_answers(CLASSES[int(label.removeprefix("__label__"))] for (label,) in found)
