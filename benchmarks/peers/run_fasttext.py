"""fastText, with half a minute of its own tuning on validation, on text in lower case with the
punctuation set apart, as its tutorial advises."""

import os
import re
import tempfile
from pathlib import Path

import fasttext
from files import texts_and_labels, write_answers

TUNING_SECONDS = 30
CLASSES = sorted(set(texts_and_labels("train", "validation")[1]))


def line_of(text):
    return " ".join(re.findall(r"\w+|[^\w\s]", text.lower()))


with tempfile.TemporaryDirectory() as scratch:
    for split in ("train", "validation"):
        lines = (
            f"__label__{CLASSES.index(label)} {line_of(text)}\n"
            for text, label in zip(*texts_and_labels(split), strict=True)
        )
        Path(scratch, split).write_text("".join(lines), encoding="utf-8")
    model = fasttext.train_supervised(
        f"{scratch}/train",
        autotuneValidationFile=f"{scratch}/validation",
        autotuneDuration=TUNING_SECONDS,
        thread=int(os.environ["OMP_NUM_THREADS"]),
        verbose=0,
    )
found, _ = model.predict(list(map(line_of, texts_and_labels("test")[0])))
write_answers(CLASSES[int(label.removeprefix("__label__"))] for (label,) in found)
