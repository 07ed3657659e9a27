"""The page's first screen: what to use, the best rows' standing, and the next command."""

from collections import Counter
from dataclasses import dataclass

from gele_ray.common.units import listed, plural
from gele_ray.report.export_command import export_command, unused_name, why_no_export
from gele_ray.report.formats.table import Entry
from gele_ray.report.recommendation import headline, with_validation
from gele_ray.report.unfinished import why_no_score
from gele_ray.results.comparisons import Comparisons
from gele_ray.results.findings import IN_DOMAIN, Measure
from gele_ray.results.recommendation import Recommendation, recommend

MOST_ROWS = 8
_STANDINGS = {"leader": "leader", "worse": "ruled out", "no verdict": "not tested"}


@dataclass(frozen=True)
class Standing:
    model: str
    scores: list[Entry]
    word: str
    # From 0 to 1 across the plot: the test score's interval, and the score.
    low: float | None = None
    high: float | None = None
    score: float | None = None


@dataclass(frozen=True)
class Answer:
    headline: str
    splits: list[str]
    rows: list[Standing]
    rest: str  # about the rows that are not shown
    command: str | None
    remarks: list[str]  # the leader's score with validation, and why there is no command

    @classmethod
    def of(cls, study: Comparisons, dataset: str) -> "Answer":
        results, found = study.results, recommend(study, dataset)
        splits = ["validation", *results.test_splits(dataset)]
        # An export is the question of its study, so it is shown however far behind it is.
        ranked = [found.leader, *found.exports, *found.on()] if found else []
        ranked = list(dict.fromkeys(ranked))
        words = {model: _word(study, found, model) for model in ranked if found}
        for model in (model for model in results.models if model not in words):
            words[model] = why_no_score(results, dataset, model) or "no score"
        intervals = {m: study.interval(dataset, m, IN_DOMAIN) for m in ranked[:MOST_ROWS]}
        ends = [end for interval in intervals.values() for end in interval or ()]
        least, width = min(ends, default=0), (max(ends, default=1) - min(ends, default=0)) or 1
        rows = []
        for model, interval in intervals.items():
            scores: list[Entry] = [
                study.marked(dataset, model, Measure(split), with_verdict=False) for split in splits
            ]
            score = results.score(dataset, model)
            marks = [*interval, (score.mean or 0) / 100] if interval and score else []
            rows.append(
                Standing(model, scores, words.pop(model), *((x - least) / width for x in marks))
            )
        counts = listed([f"{count} {word}" for word, count in Counter(words.values()).items()])
        rest = f"{plural(len(words), 'more row' if rows else 'row')}: {counts}." if words else ""
        # A shared page gives no path, and is the same wherever it is built.
        exports = [results.index.models[name].pretrained_name for name in results.exports]
        command = export_command(
            study, dataset, "RESULTS_FOLDER", unused_name(exports.__contains__)
        )
        remarks = [*with_validation(study, dataset), *why_no_export(study, dataset)]
        return cls(headline(study, dataset), splits, rows, rest, command, remarks)


def _word(study: Comparisons, found: Recommendation, model: str) -> str:
    if model in found.exports:
        return "keep" if model in found.kept else "replace"
    if study.chance[found.dataset].has_failed(model):
        return "failed to learn"
    return _STANDINGS.get(found.word(model), "could be the best")
