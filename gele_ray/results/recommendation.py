"""Which model to use: the leader on validation, and the rows that test does not rule out.

It is about the models as they were trained, so only the test examples' luck counts.
"""

import json
from dataclasses import dataclass
from typing import Self

import pyarrow as pa

from gele_ray.results.chance import Chance
from gele_ray.results.findings import IN_DOMAIN, DatasetTests, Finding, Measure, Question
from gele_ray.results.pooling import Pooled, StoredRun, pool
from gele_ray.results.stored import StudyResults, advising_a_sweep
from gele_ray.stats.chance import mean_score
from gele_ray.stats.verdicts import pairs_without_the_leader
from gele_ray.store.index import SEEDS_PER_SEARCH, CellKey, SpeedEntry
from gele_ray.store.predictions import class_scores
from gele_ray.store.runs import PREDICTIONS, Run
from gele_ray.task.labels import label_names

CLEARLY_FASTER = 2  # times; timings of one model on one machine differ by less
LEAST_ROWS_OF_A_NEW_CLASS = 10  # labelled ones, from which an export that lacks it is outdated


@dataclass(frozen=True)
class Recommendation:
    dataset: str
    leader: str
    findings: list[Finding]  # every other row against the leader, on each test split
    beaten_by: dict[str, list[str]]  # on test, for each row that did not fail to learn
    speeds: dict[str, SpeedEntry]
    has_learnt: bool  # the leader beats guessing; if not, nothing is recommended
    exports: list[str]  # models in use, which the leader must beat to replace them
    too_slow: list[str]  # the rows that are not known to keep a limit of latency
    lacked: dict[str, list[str]]  # for each export, the new classes that it cannot answer

    @property
    def kept(self) -> list[str]:
        """The exports that the leader is not shown to beat and that can do the job, the highest
        score first."""
        unbeaten = (row for row in self.on() if row in self.exports and not self.beaten_by[row])
        return [row for row in unbeaten if not (self.lacked[row] or row in self.too_slow)]

    @property
    def recommended(self) -> str | None:
        """The export to keep, or else the leader, if it has learnt and is fast enough."""
        is_fit = self.has_learnt and self.leader not in self.too_slow
        return next(iter(self.kept), self.leader if is_fit else None)

    def on(self, split: str = IN_DOMAIN) -> dict[str, Finding]:
        """The other rows' findings on a split, the highest score first."""
        found = [finding for finding in self.findings if finding.measure.split == split]
        found.sort(key=lambda finding: -(finding.verdict.difference or 0))
        return {finding.question.subject: finding for finding in found}

    @property
    def contenders(self) -> list[str]:
        """The rows that could be the best."""
        unbeaten = (row for row in (self.leader, *self.on()) if self.beaten_by.get(row) == [])
        return [row for row in unbeaten if row not in self.too_slow]

    def word(self, model: str) -> str:
        if model in self.too_slow:
            return "too slow"
        if model == self.leader:
            return "leader"
        if self.beaten_by.get(model):
            return "worse"
        if model in self.beaten_by.get(self.leader, ()):
            return "better"
        return "no verdict" if self.on()[model].obstacle else "no evidence"

    def with_word(self, word: str) -> list[Finding]:
        return [finding for model, finding in self.on().items() if self.word(model) == word]

    def action(self, model: str) -> str | None:
        """Says what to do with a row that is an export."""
        if model not in self.exports:
            return None
        return "keep" if model in self.kept else "replace"

    @property
    def choices(self) -> list[str]:
        """The leader, and the contenders that could be tested."""
        tested = [row for row in self.contenders if self.word(row) not in ("leader", "no verdict")]
        return [self.leader, *tested] if self.has_learnt else []

    @property
    def timed(self) -> list[str]:
        """The choices whose speed and size were measured."""
        return [model for model in self.choices if model in self.speeds]

    @property
    def fastest(self) -> list[str]:
        """The choices that none is clearly faster than, the fastest first."""
        if any(self.speeds[model].passes < 2 for model in self.timed):
            return []
        rates = {model: self.speeds[model].texts_per_second for model in self.timed}
        ranked = sorted(rates, key=rates.__getitem__, reverse=True)
        return [model for model in ranked if CLEARLY_FASTER * rates[model] > rates[ranked[0]]]

    @property
    def smallest(self) -> str | None:
        return min(self.timed, key=lambda model: self.speeds[model].bytes, default=None)


def recommend(
    results: StudyResults,
    tests: DatasetTests,
    chance: Chance,
    difference: float,
    margin: float | None,
) -> Recommendation | None:
    """Returns None until some model has a validation score on the tests' dataset."""
    dataset, models = tests.dataset, results.scored(tests.dataset)
    if (leader := results.leader(dataset)) is None:
        return None
    exports = [model for model in models if model in results.exports]
    rivals = [model for model in models if model not in (leader, *exports)]

    def against_the_leader(rows: list[str], unseen: int) -> list[Finding]:
        questions = [Question.pair(row, leader) for row in rows]
        # Folds validate on each other's test rows. Then the leader is a lucky one, so the
        # correction is for every pair that it could be in.
        about = difference, margin, unseen if results.folds(dataset) else 0
        splits = results.test_splits(dataset)
        return [f for split in splits for f in tests.findings(questions, Measure(split), *about)]

    findings = against_the_leader(rivals, pairs_without_the_leader(len(rivals) + 1))
    # Keep or replace is a question of its own, so the number of fresh rows costs it no power.
    findings += against_the_leader(exports, len(rivals) * len(exports))
    speeds, has_learnt = results.speeds(dataset), chance.has_learnt(leader)
    too_slow = [model for model in models if not results.is_fast_enough(dataset, model)]
    beaten_by = tests.beaten_by([model for model in models if model not in exports + too_slow])
    for finding in findings:
        export, word = finding.question.subject, finding.verdict.word
        if export in exports and finding.measure.split == IN_DOMAIN:
            is_beaten = has_learnt and (word == "worse" or chance.has_failed(export))
            beaten_by[export] = [leader] if is_beaten else []
            if word == "better" and export not in too_slow:
                beaten_by[leader] = [export, *beaten_by.get(leader, [])]
    lacked = {row: _new_classes(results, dataset, row) if has_learnt else [] for row in exports}
    standings = beaten_by, speeds, has_learnt, exports, too_slow, lacked
    return Recommendation(dataset, leader, findings, *standings)


def _new_classes(results: StudyResults, dataset: str, export: str) -> list[str]:
    about = results.index.datasets[dataset]
    rows = (about.labelled or about.splits["train"]).labels
    lacked = json.loads(results.finals(dataset, export)["details"][0])["lacked_classes"]
    return [name for name in lacked if rows[name] >= LEAST_ROWS_OF_A_NEW_CLASS]


@dataclass(frozen=True)
class Refitted:
    """A row's test scores once it has also trained on validation. No verdict rests on them."""

    splits: dict[str, Pooled]  # its predictions on each test split
    scores: dict[str, float]  # on each of them, as a mean over its seeds
    unchanged: list[str]  # of a combined row: the members that were not trained again

    @classmethod
    def of(cls, results: StudyResults, dataset: str, model: str) -> Self | None:
        """Returns None unless each of the row's final runs has its refit."""
        with advising_a_sweep():
            pairs = _finals_with_refits(results, dataset, model)
            if all(final.run_id == refit.run_id for _, final, refit in pairs):
                return None
            runs = (
                StoredRun(seed, refit.classes, _refit_answers(results, dataset, final, refit))
                for seed, final, refit in pairs
            )
            splits = pool(runs, results.test_splits(dataset), results.classes(dataset))
        metric = results.metric_on(dataset)
        scores = {name: mean_score(metric, runs) for name, (runs, _) in splits.items()}
        members = [run_id for *_, refit in pairs for run_id in refit.details.get("members", ())]
        finals = results.runs.filter(dataset=dataset, stage="final")
        kept = finals.filter(finals["run_id"].is_in(members)).unique("run_id", maintain_order=True)
        return cls(splits, scores, kept["model"].unique(maintain_order=True).to_list())


def _finals_with_refits(
    results: StudyResults, dataset: str, model: str
) -> list[tuple[int, Run, Run]]:
    """Returns each final run's seed, the run and its refit; nothing if any lacks one."""
    stored = results.runs.filter(dataset=dataset, model=model, stage="refit", status="done")
    paths, found = dict(stored["run_id", "path"].rows()), []
    for final in results.finals(dataset, model).iter_rows(named=True):
        cell = results.cells[CellKey(dataset, model, final["fold"], final["search"])]
        refit = next(iter(cell.refits[final["seed"] % SEEDS_PER_SEARCH - 1 :]), None)
        if refit not in paths or final["status"] != "done":
            return []
        found.append((final["seed"], results.attempt(final["path"]), results.attempt(paths[refit])))
    return found


def _refit_answers(results: StudyResults, dataset: str, final: Run, refit: Run) -> pa.Table:
    """Where answers take thresholds, they are the final run's, as in an export. Its own were fitted
    to rows that it knows by heart."""
    table = results.table(refit, PREDICTIONS)
    if not (task := results.index.datasets[dataset].task).fits_decision(final.metric):
        return table
    answers = final.decision(task).answers(class_scores(table))
    place = table.column_names.index("predicted")
    return table.set_column(place, "predicted", label_names(answers, refit.classes))
