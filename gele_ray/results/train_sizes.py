"""Learning curves: the scores of rows that differ only in how many training rows they get."""

from typing import NamedTuple

from gele_ray.common.hashing import digest
from gele_ray.results.comparisons import Comparisons
from gele_ray.results.findings import IN_DOMAIN, Measure
from gele_ray.stats.contrast import Contrast


class Point(NamedTuple):
    rows: int
    score: float
    error: float | None  # half its 95% interval, over seeds and test examples


def curves(study: Comparisons, dataset: str) -> dict[str, list[Point]]:
    """Returns each curve, under the name of its row with the most training rows."""
    results, alike = study.results, dict[str, list[tuple[int, str]]]()
    for model in results.trained(dataset):
        row = results.index.models[model]
        same = digest(row.family, row.settings, row.code, row.pretrained)
        alike.setdefault(same, []).append((results.index.training_rows(dataset, model), model))
    return {
        max(members)[1]: [_point(study, dataset, *member) for member in sorted(members)]
        for members in alike.values()
        if len(dict(members)) > 1
    }


def _point(study: Comparisons, dataset: str, rows: int, model: str) -> Point:
    scores = study.tests[dataset].evidence(model, Measure(IN_DOMAIN))
    assert scores
    alone = Contrast.of([(1, scores)])
    return Point(rows, alone.estimate, alone.margin() if alone.testable else None)
