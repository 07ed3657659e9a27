"""The files that the manual's examples download, by name and in their published layouts."""

import io
import random
from zipfile import ZipFile

import polars as pl

from tests.tiny import BAD, FILLER, GOOD

SENTENCES = "sentiment+labelled+sentences.zip"
SOURCES = ("amazon_cells", "yelp", "imdb")


def zipped(sentences):
    with ZipFile(content := io.BytesIO(), "w") as archive:
        for name, lines in sentences.items():
            archive.writestr(f"sentiment labelled sentences/{name}_labelled.txt", lines)
    return content.getvalue()


def lounge_file(rows):
    """The columns of the Skytrax file that are used, from those of our copy."""
    names = {"text": "content", "airline": "airline_name"}
    names |= {rating: f"{rating}_rating" for rating in ("comfort", "catering")}
    recommended = pl.col("label").replace({"no": "0", "yes": "1"})
    return rows.rename(names).with_columns(recommended=recommended).write_csv().encode()


def sick_file(rows):
    label = pl.col("label").str.to_uppercase()
    rows = rows.select(sentence_A="premise", sentence_B="hypothesis", entailment_judgment=label)
    return rows.write_csv(separator="\t", quote_style="never").encode()


def real(data):
    wild, field = data / "wild", data / "field"
    lounges = (pl.read_csv(file, infer_schema=False) for file in field.glob("lounges/*.csv"))
    sentences = {s: (wild / f"uci_sentences/{s}_labelled.txt").read_bytes() for s in SOURCES}
    return {
        SENTENCES: zipped(sentences),
        "lounge.csv": lounge_file(pl.concat(lounges)),
        "SICK_train.txt": sick_file(pl.read_csv(field / "sick/train.csv")),
        "dev.tsv": (wild / "goemotions/dev.tsv").read_bytes(),
        "emotions.txt": (wild / "goemotions/labels.txt").read_bytes(),
        "train.csv": (wild / "banking77/train.csv").read_bytes(),
        "test.csv": (wild / "banking77/test.csv").read_bytes(),
    }


def generated():
    rng = random.Random(1)

    def text(is_good, cues=3):
        return " ".join(rng.sample(FILLER, 5) + rng.choices(GOOD if is_good else BAD, k=cues))

    def sentence(is_good):
        """Its cue has letters of any case, and may stand late."""
        cue = "".join(rng.choice([c, c.upper()]) for c in rng.choice(GOOD if is_good else BAD))
        return " ".join(rng.sample([*rng.sample(FILLER, 8), cue], 9))

    def sentences(count, wrong=0):
        """With some wrong labels, models that are trained on them make different errors."""
        return "".join(f"{sentence(n % 2 ^ (n < wrong))}\t{n % 2}\n" for n in range(count))

    def questions(count):
        """Their cues have the same pairs of letters, so only a triple tells them apart."""
        cues = [("aabba", "abbaa")[n % 2] for n in range(count)]
        texts = [" ".join([*rng.sample(FILLER, 5), cue]) for cue in cues]
        return pl.DataFrame({"text": texts, "category": cues}).write_csv()

    lounges = [
        {
            "text": text(is_good if rng.random() < 0.8 else not is_good),
            "label": "yes" if is_good else "no",
            "date": f"{2010 + n // 100}-{1 + n % 12:02}-{1 + n % 28:02}",
            "airline": f"airline {rng.randrange(60)}",
            "comfort": str(rng.randint(1, 3) + 2 * is_good),
            "catering": f"{rng.randint(1, 4) + is_good}.0",
        }
        for n, is_good in enumerate(rng.random() < 0.45 for _ in range(500))
    ]
    pairs = [(text(n % 2), text(n % 4 < 2), "ab"[n % 4 in (1, 2)]) for n in range(120)]
    emotions = [
        (f"{text(n % 3, 2)} {text(n % 3 == 1, 2)}", ("0", "1", "0,1")[n % 3]) for n in range(120)
    ]
    return {
        SENTENCES: zipped(
            {"amazon_cells": sentences(240), "yelp": sentences(60), "imdb": sentences(200, 40)}
        ),
        "lounge.csv": lounge_file(pl.DataFrame(lounges)),
        "SICK_train.txt": sick_file(
            pl.DataFrame(pairs, ["premise", "hypothesis", "label"], orient="row")
        ),
        "dev.tsv": "".join(f"{said}\t{labels}\tid\n" for said, labels in emotions).encode(),
        "emotions.txt": b"anger\njoy\n",
        "train.csv": questions(200).encode(),
        "test.csv": questions(200).encode(),
    }
