"""What reading long texts whole gains and costs.

python -m benchmarks.long_texts --data DIR --intents TRAIN_FILE --out DIR [PART...]

`sentence` hides a question with one of four intents in 2,000 words of AG's news. `reviews` takes
Yelp's reviews of over 250 words, and `ends` fine-tunes on them. `time` encodes very long texts.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.labelled_sets import scores_on
from gele_ray import Row, Search, Study, run_study
from gele_ray.common.hardware import Hardware
from gele_ray.data import labelled_texts
from gele_ray.models import Embeddings, FineTuned
from gele_ray.models.embeddings.model import MOST_WORDS_BY_DEFAULT

FROZEN = {"the start": Embeddings(max_length=256), "in pieces": Embeddings()}


def news_words(args):
    news = pl.read_csv(args.data / "ag_news_csv/train.csv", has_header=False).to_series(2)
    return " ".join(news).split()


def long_reviews(args):
    rows = pl.read_csv(args.data / "yelp_review_polarity_csv/train.csv", has_header=False)
    rows.columns = ["label", "text"]
    return rows.filter(pl.col("text").str.count_matches(" ") > 250)


def compared(name, rows, models, args, **design):
    study = Study(
        datasets=[labelled_texts(rows)], models=models, confirm=False, metric="accuracy", **design
    )
    results = run_study(study, out=args.out, name=name)
    found = ", ".join(f"{row} {score:.1f}" for row, score in scores_on(results, "test").items())
    print(f"{name}, {len(rows):,} texts: {found}", flush=True)


def sentence(args):
    rng, words, questions = np.random.default_rng(0), news_words(args), pl.read_csv(args.intents)
    intents = questions["label"].unique().sort().sample(4, seed=0).implode()
    rows = []
    for text, label in questions.filter(pl.col("label").is_in(intents)).sample(300, seed=0).rows():
        starts = rng.integers(len(words) - 40, size=50)
        parts = [" ".join(words[start : start + 40]) for start in starts]
        parts.insert(rng.integers(len(parts) + 1), text)
        rows.append({"text": " ".join(parts), "label": label})
    compared("sentence", pl.DataFrame(rows), FROZEN, args, search=Search(), folds=5)


def reviews(args):
    compared("reviews", long_reviews(args), FROZEN, args, search=Search(), folds=5)


def ends(args):
    tuned = FineTuned(Embeddings().encoder, max_length=64, lr=1e-4, batch_size=16)
    models = {f"tail={tail}": Row(tuned.but(tail=tail), space={}) for tail in (0, 0.5)}
    compared("ends", long_reviews(args), models, args, seeds=1, folds=3)


def timing(args):
    words, model = news_words(args), Embeddings().located(None).resolved({})
    for limit, row in (
        (256, model),
        (MOST_WORDS_BY_DEFAULT, model.but(max_words=MOST_WORDS_BY_DEFAULT)),
    ):
        seconds = []
        for length in (limit, limit, 10 * limit):  # the first loads the encoder
            texts = [" ".join(words[n * limit :][:length]) for n in range(20_000 // limit)]
            began = time.process_time()
            row.featurizer().compute(texts, Hardware(threads=1))
            seconds.append(time.process_time() - began)
        print(f"Ten times {limit:,} words take {seconds[2] / seconds[1]:.2f} times as long.")


def main():
    parts = {"sentence": sentence, "reviews": reviews, "ends": ends, "time": timing}
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("--data", "--intents", "--out"):
        parser.add_argument(name, type=Path, required=True)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    args = parser.parse_args()
    for part in args.parts or parts:
        parts[part](args)


if __name__ == "__main__":
    main()
