"""Makes files as companies have them: with footers, templates, copies, groups, dates, rare classes
and several labels, in any mix."""

import random
import string
from dataclasses import dataclass
from datetime import date, timedelta

import polars as pl

from gele_ray.data import labelled_texts

TEMPLATES = {
    "a": "Parcel {} has not come",
    "b": "Please cancel my order {} today",
    "c": "Code {} was refused",
}
TWINS = ["Re: {}", "{} thanks", "Answer to {}"]


def words(rng, count):
    return " ".join(
        "".join(rng.choices(string.ascii_lowercase, k=rng.randint(4, 8))) for _ in range(count)
    )


@dataclass(frozen=True)
class Mix:
    seed: int = 0
    messages: int = 400
    footers: int = 0
    templates: bool = False
    copies: int = 0
    groups: str | None = None  # "even" or "uneven"
    copies_cross_groups: bool = False
    dates: str | None = None  # "even" or "busy"
    rare_class: bool = False
    several_labels: bool = False

    def frame(self):
        """Rows with the same `message` are copies of each other, and no others are."""
        rng, rows = random.Random(self.seed), []
        footers = [words(rng, rng.randint(15, 70)) for _ in range(self.footers)]
        for message in range(self.messages):
            label = "abc"[message % 3]
            is_templated = self.templates and message % 2
            body = TEMPLATES[label].format(10_000 + message) if is_templated else words(rng, 9)
            labels = ["rare" if self.rare_class and message % 80 == 0 else label]
            labels += [extra for extra in "xy" if rng.random() < 0.2]
            footer, author = rng.choice(footers or [""]), self._author(rng)
            for form in ["{}", *TWINS[: rng.randint(0, self.copies)]]:
                is_busy = self.dates == "busy" and rng.random() < 0.5
                rows.append(
                    {
                        "text": f"{form.format(body)} {footer}".strip(),
                        "label": labels if self.several_labels else labels[0],
                        "author": self._author(rng) if self.copies_cross_groups else author,
                        "sent": date(2024, 1, 1)
                        + timedelta(190 if is_busy else rng.randrange(200)),
                        "message": message,
                    }
                )
        return pl.DataFrame(rows).sample(fraction=1, shuffle=True, seed=self.seed)

    def dataset(self, rows):
        group, dated = self.groups and "author", self.dates and "sent"
        return labelled_texts(rows, text="text", label="label", group=group, date=dated)

    def _author(self, rng):
        return int(150 * rng.random() ** (3 if self.groups == "uneven" else 1))


def mixes(count):
    """Drawn here, as Hypothesis would draw others whenever a constant in the package changes."""
    rng = random.Random(0)
    return [
        Mix(
            seed=rng.randrange(10_000),
            messages=rng.randint(400, 700),
            footers=rng.randint(0, 3),
            templates=rng.random() < 0.5,
            copies=rng.randint(0, 3),
            groups=rng.choice([None, "even", "uneven"]),
            copies_cross_groups=rng.random() < 0.5,
            dates=rng.choice([None, "even", "busy"]),
            rare_class=rng.random() < 0.5,
            several_labels=rng.random() < 0.5,
        )
        for _ in range(count)
    ]
