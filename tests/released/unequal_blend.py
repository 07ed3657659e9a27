"""The studies that `format-2-blend/` comes from."""

import random

from gele_ray import Study
from gele_ray.models import Blend, NaiveBayes
from tests.support import Listed


def cued(sizes, labels="ab", cues=60, name="cued"):
    """A text has one of its class's many cue words, so that every further training row helps."""
    rng = random.Random(0)

    def rows(split, count):
        classes = (labels[n % len(labels)] for n in range(count))
        return [(f"c{c}w{rng.randrange(cues)} {split}{n}", c) for n, c in enumerate(classes)]

    splits = zip(("train", "validation", "test", "cross"), sizes, strict=False)
    return Listed({split: rows(split, count) for split, count in splits}, name)


TWINS = {"MNB": NaiveBayes(), "twin": NaiveBayes(), "Blend": Blend()}
STUDIES = {
    "twins": Study(datasets=[cued((60, 120, 200))], models=TWINS, seeds=3),
    "ratings": Study(
        datasets=[cued((60, 30, 30), ["1", "2", "10", "10", "10"], cues=3, name="stars")],
        models={"MNB": NaiveBayes()},
        seeds=1,
    ),
}
