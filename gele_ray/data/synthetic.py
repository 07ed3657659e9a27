"""A generated corpus in which a phrase's meaning depends on a cue far away from it.

"Apple is soaring" is good news in a text about shares, and bad news in one about groceries, where
it is the price that soars. No window holds both the cue and the phrase, and neither says anything
about the label alone, so a model must combine them.
"""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gele_ray.common.errors import require_count
from gele_ray.data.dataset import Dataset, DatasetInfo, Record, Splits, collect
from gele_ray.data.notes import Note

REVISION = 1
LABEL_NOISE = 0.03


@dataclass(frozen=True)
class _Domain:
    cues: dict[str, str]  # topic -> words
    moves: dict[str, str]  # direction -> words
    filler: str


_HOME = _Domain(
    cues={
        "shares": "investors shareholders traders analysts brokers",
        "groceries": "shoppers bakers families cooks grocers",
    },
    moves={"up": "soaring climbing rising surging", "down": "falling sliding sinking dropping"},
    filler="said on monday that after a long week of talk and with little else to go by the "
    "latest figures from around town now seem clear enough for most people as expected",
)
# Other filler, and one in six cues and one in five moves that training never shows.
_SHIFTED = _Domain(
    cues={
        "shares": _HOME.cues["shares"] + " bankers",
        "groceries": _HOME.cues["groceries"] + " chefs",
    },
    moves={"up": _HOME.moves["up"] + " jumping", "down": _HOME.moves["down"] + " tumbling"},
    filler="posted last night that well honestly folks online are kind of sure by now and the "
    "chat is full of it lol so anyway here we go again",
)


@dataclass(frozen=True)
class DistantCue(Dataset):
    rows: int
    name: str = "distant_cue"

    def info(self) -> DatasetInfo:
        return DatasetInfo("Distant cue", synthetic=True, typical_words=22)

    def defaults(self) -> dict[str, Any]:
        return {"batch_size": 32}

    def signature(self, folder: Path | None) -> object:
        return ["distant_cue", REVISION, self.rows]

    def read(self, folder: Path | None, notes: list[Note]) -> Splits:
        held_out = self.rows // 4
        sizes = {"train": self.rows, "validation": held_out, "test": held_out, "cross": held_out}
        return {
            split: collect(
                _texts(_SHIFTED if split == "cross" else _HOME, count, random.Random(split)),
                split,
                notes,
            )
            for split, count in sizes.items()
        }


def _texts(domain: _Domain, count: int, rng: random.Random) -> Iterator[Record]:
    def pick(words: str) -> str:
        # Of Random's methods, only random() promises the same stream in every Python version.
        choices = words.split()
        return choices[int(rng.random() * len(choices))]

    def filler(least: int, most: int) -> list[str]:
        return [pick(domain.filler) for _ in range(least + int(rng.random() * (most - least + 1)))]

    for row in range(count):
        topic, direction = ("shares", "groceries")[row % 2], ("up", "down")[row // 2 % 2]
        good = (topic == "shares") == (direction == "up")
        if rng.random() < LABEL_NOISE:
            good = not good
        phrase = ["Apple", "is", pick(domain.moves[direction])]
        words = [*filler(0, 2), pick(domain.cues[topic]), *filler(10, 18), *phrase, *filler(0, 3)]
        yield Record([" ".join(words)], "good news" if good else "bad news", row + 1)


def distant_cue(rows: int = 2000) -> Dataset:
    """Generates `rows` training texts, and a quarter as many for validation, test and `cross`."""
    require_count("distant_cue's rows", rows, 16)
    return DistantCue(rows)
