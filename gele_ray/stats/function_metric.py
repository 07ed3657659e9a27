"""A user's `function(labels, predicted)` as a metric."""

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from gele_ray.common.errors import InputError
from gele_ray.common.hashing import digest, digest_numbers
from gele_ray.stats.metrics import FUNCTION, Floats, Linearised, Metric, Numbers, class_rows
from gele_ray.stats.resampling import CHECKED_DRAWS, bootstrap_samples, jackknife

BEYOND_LUCK = 4  # standard deviations

MetricFunction = Callable[[Numbers, Numbers], Any]
Computed = dict[str, list[float]]  # what a function gave, by a hash of what it was asked


@dataclass(frozen=True, kw_only=True)
class FunctionMetric(Metric):
    """With `computed`, it keeps all that it works out there, and looks there first. So a reader of
    results, who has no `function`, gets the same numbers as the sweep that had."""

    hashed: str  # its code, and the form in which it is given the labels
    values: Mapping[str, Any]  # all the dataset's labels in order, each as the user wrote it
    function: MetricFunction | None = field(default=None, compare=False)
    computed: Computed | None = field(default=None, compare=False, repr=False)

    @property
    def key(self) -> str:
        return self.hashed

    def check_on(self, labels: Numbers, where: str, in_full: bool) -> None:
        """Tries made-up answers to these labels. `in_full`, it checks their scores' order too."""
        answers = {"perfect answers": labels, **self._poor_answers(labels)}
        found = {
            kind: self._called(labels, own, f"{kind} to {where}") for kind, own in answers.items()
        }
        if not in_full:
            return
        best = found.pop("perfect answers")
        if best < max(found.values()) or best == min(found.values()):
            kind = max(found, key=found.__getitem__)
            raise InputError(
                f"{self._subject} gives {best:g} for perfect answers to {where}, and "
                f"{found[kind]:g} for {kind}. Higher must be better, so negate a cost or an error."
            )
        order = np.random.default_rng(1).permutation(len(labels))
        again = self._called(labels[order], answers["random answers"][order], where)
        if not math.isclose(again, found["random answers"], rel_tol=1e-5, abs_tol=1e-7):
            raise InputError(
                f"{self._subject} gives another score for the same answers in another order. It "
                "must depend only on which labels got which answers, as examples are resampled."
            )

    def bounds(self, labels: Numbers) -> tuple[float, float]:
        """The lower end is only the worst of a few kinds of poor answers."""

        def compute() -> list[float]:
            poor = [self.score(labels, answers) for answers in self._poor_answers(labels).values()]
            samples = bootstrap_samples(len(labels), draws=CHECKED_DRAWS)
            best = self.score(labels, labels)
            # Even perfect answers earn a profit that depends on which examples were drawn.
            others = [self._or_nan(labels[drawn], labels[drawn]) for drawn in samples]
            return [min(poor), best + BEYOND_LUCK * float(np.nanstd([best, *others]))]

        lowest, highest = self._kept("bounds", compute, labels)
        return lowest, highest

    def score(self, labels: Numbers, predicted: Numbers) -> float:
        def compute() -> list[float]:
            return [self._called(labels, predicted, "a model's answers")]

        return self._kept("score", compute, labels, predicted)[0]

    def score_of_part(self, labels: Numbers, predicted: Numbers) -> float:
        return self._kept("part", lambda: [self._or_nan(labels, predicted)], labels, predicted)[0]

    def linearised(self, labels: Numbers, predicted: Numbers) -> Linearised:
        """The influences are 0 where `resampled` takes their place."""
        found = self._influences(labels, predicted)
        return self.score(labels, predicted), np.zeros(len(labels)) if found is None else found

    def resampled(
        self, labels: Numbers, predicted: Numbers, clusters: Numbers | None
    ) -> Floats | None:
        if self._influences(labels, predicted) is not None:
            return None

        def compute() -> list[float]:
            samples = bootstrap_samples(len(labels), clusters)
            return [self._or_nan(labels[drawn], predicted[drawn]) for drawn in samples]

        owners = np.arange(len(labels)) if clusters is None else clusters
        found = np.array(self._kept("bootstrap", compute, labels, predicted, owners))
        # A sample may lack a class that the function needs. The others' scores stand in for those.
        scored = found[~np.isnan(found)]
        stand_ins = scored if len(scored) else [self.score(labels, predicted)]
        found[np.isnan(found)] = np.resize(stand_ins, len(found) - len(scored))
        return found

    def _influences(self, labels: Numbers, predicted: Numbers) -> Floats | None:
        if labels.ndim == 2:
            pairs = np.packbits(np.c_[labels, predicted], axis=1)
        else:
            pairs = labels * len(self.classes) + predicted
        kinds = np.unique(pairs, axis=0, return_inverse=True)[1].ravel()

        def compute() -> list[float]:
            found = jackknife(lambda rows: self._or_nan(labels[rows], predicted[rows]), kinds)
            return [] if found is None else found.tolist()

        by_kind = self._kept("jackknife", compute, labels, predicted)
        return np.array(by_kind)[kinds] if by_kind else None

    def _poor_answers(self, labels: Numbers) -> dict[str, Numbers]:
        numbers = np.arange(len(self.classes))
        commonest = class_rows(labels, len(numbers)).argmax()
        if labels.ndim == 2:
            wrong, always = ~labels, np.broadcast_to(numbers == commonest, labels.shape)
        else:
            wrong, always = (labels + 1) % len(numbers), np.full(len(labels), commonest)
        return {
            "wrong answers": wrong,
            "the commonest class as all answers": always,
            "random answers": np.random.default_rng(0).permutation(labels),
        }

    def _kept(self, what: str, compute: Callable[[], list[float]], *given: Numbers) -> list[float]:
        if self.computed is None:
            return compute()
        arrays = (np.packbits(array) if array.dtype == bool else array for array in given)
        content = digest_numbers(*(array.astype(np.int64) for array in arrays))
        key = digest(self.hashed, list(self.classes), what, len(given[0]), content)
        if key not in self.computed:
            if self.function is None:
                raise InputError(
                    f"{self._subject} is a function, and some of its values are missing from the "
                    "results folder. Run the sweep again to store them, which trains nothing."
                )
            self.computed[key] = compute()
        return self.computed[key]

    def _or_nan(self, labels: Numbers, predicted: Numbers) -> float:
        try:
            return self._called(labels, predicted, "")
        except InputError:
            return math.nan

    def _called(self, labels: Numbers, predicted: Numbers, what: str) -> float:
        assert self.function
        given = self._as_written(labels, predicted)
        try:
            with warnings.catch_warnings(action="ignore"):  # such as of a class never predicted
                value = self.function(*given)
        except Exception as error:
            example = given[0][:3].tolist()
            raise InputError(
                f"{self._subject} raised {type(error).__name__} on {what}: {error}\nIt is called "
                f"as function(labels, predicted), with two arrays such as {example!r:.120}."
            ) from error
        value = value.item() if getattr(value, "shape", None) == () else value
        if not isinstance(value, Real) or not math.isfinite(value):
            raise InputError(
                f"{self._subject} returned {value!r:.80} for {what}. It must return one finite "
                "number for any answers; where it is undefined, return a low score."
            )
        return float(value)

    def _as_written(self, labels: Numbers, predicted: Numbers) -> list[Numbers]:
        """Returns new arrays of the labels' own values; with several to a text, of booleans with a
        column for each of the dataset's labels."""
        numbers = {name: number for number, name in enumerate(self.values)}
        places = np.array([numbers.get(name, -1) for name in self.classes])
        if labels.ndim == 1:
            true, given = places[labels], places[predicted]
            given = np.where(given < 0, true == 0, given)  # no class at all becomes a wrong one
            return [np.array(list(self.values.values()))[own] for own in (true, given)]
        marks = np.zeros((2, len(labels), len(numbers) + 1), dtype=bool)  # the last is for no class
        for target, own in zip(marks, (labels, predicted), strict=True):
            target[:, places[: own.shape[1]]] = own
        return list(marks[:, :, :-1])

    @property
    def _subject(self) -> str:
        return f"The metric {self.name.removeprefix(FUNCTION)}"
