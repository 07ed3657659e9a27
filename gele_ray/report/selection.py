"""Which rows and columns the tables for a paper show.

A selection only hides. Every verdict stays corrected for the study's other comparisons, so that
choosing rows after seeing the scores cannot make a difference significant.
"""

from dataclasses import dataclass, replace
from typing import Self

from gele_ray.common.errors import unknown
from gele_ray.results.comparisons import Comparisons
from gele_ray.results.findings import Finding, Measure
from gele_ray.results.row_titles import row_named, row_titles
from gele_ray.results.stored import StudyResults

VALIDATION, DROP = "validation", "Drop"
VALIDATION_UP_TO_DATASETS = 3  # beyond that a table would not fit a page


@dataclass(frozen=True)
class Selection:
    """Each is in the order given, and empty for all. `columns` are splits, or Drop."""

    models: tuple[str, ...] = ()
    datasets: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    errors_of: tuple[str, ...] = ()  # the rows of the error analysis; by default the best ones

    def checked(self, results: StudyResults) -> Self:
        """Refuses names that the study lacks, and returns it with the rows' display titles."""
        for dataset in set(self.datasets) - set(results.datasets):
            raise unknown("dataset", dataset, results.datasets)
        splits = [split for dataset in results.datasets for split in results.test_splits(dataset)]
        known = [VALIDATION, *splits, *([DROP] if set(splits) - {"test"} else [])]
        for column in set(self.columns) - set(known):
            raise unknown("column", column, known)
        titles = row_titles(results)
        models, errors_of = (
            tuple(dict.fromkeys(titles[row_named(results, name)] for name in names))
            for names in (self.models, self.errors_of)
        )
        return replace(self, models=models, errors_of=errors_of)

    def rows(self, study: Comparisons) -> list[str]:
        return list(self.models or study.results.models)

    def places(self, study: Comparisons) -> list[str]:
        return list(self.datasets or study.results.datasets)

    def measures(self, study: Comparisons, dataset: str) -> list[Measure]:
        found = [Measure(VALIDATION), *study.measures(dataset)]
        if self.columns:
            return [m for column in self.columns for m in found if _column_of(m) == column]
        return found if len(self.places(study)) <= VALIDATION_UP_TO_DATASETS else found[1:]

    def analysed(self, study: Comparisons, dataset: str, most: int) -> list[str]:
        """The rows whose errors are shown: those that were named, or else the `most` best."""
        results, analyses = study.results, study.analyses(dataset)
        scored = analyses["test"].models if "test" in analyses else []
        if self.errors_of:
            return [model for model in self.errors_of if model in scored]
        means = {model: results.mean(dataset, model, "validation") or 0 for model in scored}
        leader = results.leader(dataset)
        return sorted(scored, key=lambda model: (model != leader, -means[model]))[:most]

    def shows(self, finding: Finding) -> bool:
        """A factor's effect is shown whichever rows are."""
        is_a_pair = not finding.question.change
        wanted = [
            (self.models, [finding.question.subject] if is_a_pair else []),
            (self.datasets, [finding.dataset]),
            (self.columns, [_column_of(finding.measure)]),
        ]
        return all(not chosen or set(names) <= set(chosen) for chosen, names in wanted)

    def notes(self, study: Comparisons) -> list[str]:
        if (shown := len(self.rows(study))) == len(study.results.models):
            return []
        return [
            f"These are {shown} of the study's {len(study.results.models)} models. The best on "
            "validation and the correction of the verdicts are over all of them."
        ]


EVERYTHING = Selection()


def _column_of(measure: Measure) -> str:
    return DROP if measure.drop else measure.split
