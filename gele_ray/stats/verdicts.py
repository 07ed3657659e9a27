"""Turns a family of contrasts into verdicts, and finds the models that cannot be the best."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Literal

from gele_ray.stats.contrast import ALPHA, Contrast, holm
from gele_ray.stats.evidence import ModelScores

Word = Literal[
    "better", "worse", "ahead as tuned here", "behind as tuned here", "no evidence", "no verdict"
]
WithinMargin = Literal["equivalent", "no worse", "no worse as tuned here"] | None
AS_TUNED: dict[Word, Word] = {"better": "ahead as tuned here", "worse": "behind as tuned here"}
DEFAULT_DIFFERENCE = 0.01
WORTHWHILE = 0.8  # twice the seeds are advised if they bring Detectable down to this share


@dataclass(frozen=True)
class Verdict:
    """A comparison's outcome. Without a test, all but `word` and perhaps `difference` are None."""

    word: Word
    difference: float | None = None
    low: float | None = None
    high: float | None = None
    p: float | None = None
    p_holm: float | None = None
    detectable: float | None = None  # also None where no possible difference would be found
    seeds_needed: int | None = None  # for the stated difference; None if only more data would do
    within_margin: WithinMargin = None
    helpful_seeds: int | None = None  # a few more, if they would make the test clearly sharper
    largest_gap: float | None = None  # either way, that the data allow at the family's level

    @property
    def claims_something(self) -> bool:
        return (self.p_holm is not None and self.p_holm < ALPHA) or bool(self.within_margin)

    def as_tuned_here(self) -> "Verdict":
        """Returns what can be said while luck in the search is not in the interval."""
        within: WithinMargin = "no worse as tuned here" if self.within_margin else None
        return replace(self, word=AS_TUNED.get(self.word, self.word), within_margin=within)


def verdicts_of(
    family: Sequence[Contrast | None],
    difference: float = DEFAULT_DIFFERENCE,
    lower_is_better: bool = False,
    margin: float | None = None,
    unseen: int = 0,
) -> list[Verdict]:
    """Tests the contrasts, with Holm's correction over the testable ones. None is a missing one.

    `unseen` counts further comparisons to correct for, which luck could have put in their place.
    """
    tested = {i: contrast for i, contrast in enumerate(family) if contrast and contrast.testable}
    p_values = [contrast.p() for contrast in tested.values()]
    gains = [contrast.negated() if lower_is_better else contrast for contrast in tested.values()]
    within = _within(gains, margin, unseen) if margin else [None] * len(gains)
    alone = ALPHA / max(len(tested) + unseen, 1)  # what one real difference among them must reach
    verdicts = [
        Verdict("no verdict", contrast.estimate if contrast else None) for contrast in family
    ]
    for place, ((i, contrast), adjusted) in enumerate(
        zip(tested.items(), holm(p_values, unseen), strict=True)
    ):
        word: Word = "no evidence"
        if adjusted < ALPHA:
            word = "better" if gains[place].estimate > 0 else "worse"
        detectable = contrast.detectable(alone)
        twice = 2 * min((part.seeds for part in contrast.seed_parts), default=1)
        helps = contrast.with_seeds(twice).detectable(alone) <= WORTHWHILE * detectable
        verdicts[i] = Verdict(
            word,
            contrast.estimate,
            *contrast.interval(),
            p_values[place],
            float(adjusted),
            detectable if detectable < contrast.span else None,
            contrast.seeds_needed(difference, alone),
            within[place],
            twice if helps else None,
            contrast.largest_gap(alone),
        )
    return verdicts


def _within(gains: Sequence[Contrast], margin: float, unseen: int) -> list[WithinMargin]:
    """One-sided tests against a loss of `margin`; "equivalent" also rules out such a gain."""
    not_below = [gain.p_above(-margin) for gain in gains]
    both = [
        max(p, gain.negated().p_above(-margin)) for p, gain in zip(not_below, gains, strict=True)
    ]
    return [
        "equivalent" if equal < ALPHA else "no worse" if no_worse < ALPHA else None
        for no_worse, equal in zip(holm(not_below, unseen), holm(both, unseen), strict=True)
    ]


def pairs_without_the_leader(models: int) -> int:
    """Counts the comparisons that would have been made if luck had picked another leader."""
    return (models - 1) * (models - 2) // 2


def beaten_by(models: Mapping[str, ModelScores]) -> dict[str, list[str]]:
    """Returns, for each model, those that rule it out, the highest score first.

    This is Gupta's subset selection. The true best is lost only if one of its k - 1 rivals seems
    to beat it. So each test is one-sided at alpha / (k - 1), and needs no other correction.
    """
    ranked = sorted(models, key=lambda name: -models[name].scores.mean())
    found: dict[str, list[str]] = {name: [] for name in models}
    for higher, lower in combinations(ranked, 2):
        contrast = Contrast.of([(1, models[higher]), (-1, models[lower])])
        if contrast.testable and contrast.is_positive(ALPHA / (len(models) - 1)):
            found[lower].append(higher)
    return found
