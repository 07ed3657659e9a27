"""What a stored study shows: the verdicts on its comparisons and its factors, which model to use,
and where the models fail."""

from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np

from gele_ray.common.errors import InputError
from gele_ray.common.hashing import digest
from gele_ray.common.units import plural
from gele_ray.results.cached import cached_method
from gele_ray.results.chance import Chance
from gele_ray.results.decisions import chosen_run
from gele_ray.results.errors import ErrorAnalysis
from gele_ray.results.findings import IN_DOMAIN, DatasetTests, Finding, Measure, Question
from gele_ray.results.pooling import FIRST_COPY, with_clusters
from gele_ray.results.promises import Promise
from gele_ray.results.recommendation import Recommendation, Refitted, recommend
from gele_ray.results.row_titles import row_titles, titled
from gele_ray.results.score import Score
from gele_ray.results.stored import StudyResults
from gele_ray.results.trials import RowSearch, by_search, row_searches, searched_once
from gele_ray.stats.contrast import Contrast
from gele_ray.stats.evidence import Predictions
from gele_ray.stats.factors import Effect, Interaction, effects, interactions
from gele_ray.stats.intervals import score_interval
from gele_ray.stats.metrics import Floats, metric_of
from gele_ray.stats.ranks import LEAST_DATASETS, Ranking
from gele_ray.stats.verdicts import DEFAULT_DIFFERENCE, pairs_without_the_leader
from gele_ray.store.files import DamagedError
from gele_ray.store.index import SEEDS_PER_SEARCH


class SizePoint(NamedTuple):
    """A point of a learning curve."""

    rows: int
    score: float
    error: float | None  # half its 95% interval, over seeds and test examples


@dataclass(frozen=True)
class AcrossDatasets:
    """How the rows of a study compare over all of its datasets."""

    models: list[str]  # those that have a test score on every dataset, the best mean rank first
    scores: Floats  # (datasets, models)
    ranking: Ranking
    unequal: list[str]  # not ranked, as they trained on more rows than others on some dataset

    @classmethod
    def of(cls, results: StudyResults) -> "AcrossDatasets | None":
        """None where the datasets are too few for a claim, or there is nothing to rank."""
        if len(datasets := results.scored_datasets) < LEAST_DATASETS:
            return None
        more = (results.with_more_rows(dataset, results.models) for dataset in results.datasets)
        means, unequal = {}, list(dict.fromkeys(model for models in more for model in models))
        for model in (model for model in results.models if model not in unequal):
            found = [results.mean(dataset, model) for dataset in datasets]
            if None not in found:
                means[model] = np.array(found) / 100
        if len(means) < 2:
            return None
        ranks = Ranking.of(np.array(list(means.values())).T).mean_ranks
        models = [list(means)[place] for place in np.argsort(ranks, kind="stable")]
        ordered = np.array([means[model] for model in models]).T
        return cls(models, ordered, Ranking.of(ordered), unequal)


class Comparisons:
    """All that is concluded from a study's predictions. Each part is worked out once, on demand.

    `difference` is the gap to advise seeds for, and `margin` the loss that counts as no worse, by
    default the study's. Both run from 0 to 1.

    A `baseline` takes the place of the study's comparisons. It may have been picked for its scores,
    so the verdicts are then corrected for every pair of rows.
    """

    def __init__(
        self,
        results: StudyResults,
        difference: float = DEFAULT_DIFFERENCE,
        margin: float | None = None,
        baseline: str | None = None,
    ) -> None:
        self.results, self.difference = results, difference
        self.pairs, self.margin = results.index.comparisons, margin or results.index.margin
        against = [(model, baseline or "") for model in results.models if model != baseline]
        self.baseline = baseline if set(against) != set(self.pairs) else None
        self.pairs = against if self.baseline else self.pairs
        self.examples = cache(results.examples)
        self.chance: dict[str, Chance] = {}
        self.tests: dict[str, DatasetTests] = {}
        for dataset in results.datasets:
            load = partial(self.predictions, dataset)
            self.chance[dataset] = chance = Chance(results, dataset, load)
            excluded = chance.has_failed, partial(results.with_more_rows, dataset)
            self.tests[dataset] = DatasetTests(dataset, chance.metric, load, *excluded)

    def titled(self) -> "Comparisons":
        """Returns the comparisons with each row's name replaced by its display title."""
        titles = row_titles(self.results)
        if all(name == title for name, title in titles.items()):
            return self
        baseline = self.baseline and titles[self.baseline]
        return Comparisons(titled(self.results), self.difference, self.margin, baseline)

    def measures(self, dataset: str) -> list[Measure]:
        splits = self.results.test_splits(dataset)
        return [*map(Measure, splits), *(Measure(split, drop=True) for split in splits[1:])]

    @cached_method
    def predictions(self, dataset: str, model: str) -> dict[str, Predictions]:
        """Reads the model's predictions on each test split; empty if it has no score."""
        results, found = self.results, {}
        searched = by_search(results, dataset, model)
        beside = ["validation"] if results.folds(dataset) else []  # for the folds' instability
        splits = results.pooled(dataset, model, [*beside, *results.test_splits(dataset)])
        splits.pop("validation", None)
        for split, pooled in splits.items():
            seeds = pooled.predictions.replicates
            assert seeds is not None
            predictions = replace(
                pooled.predictions,
                deterministic=results.index.models[model].deterministic and not searched,
                replicates=seeds // SEEDS_PER_SEARCH if searched else seeds,
                may_fail=results.index.models[model].may_fail,
            )
            stored = self.examples(dataset).filter(split=split)
            found[split] = with_clusters(predictions, pooled.examples, stored)
            is_grouped = results.index.datasets[dataset].splits[split].grouping
            if is_grouped and found[split].groups is None:  # verdicts would be too confident
                raise DamagedError(
                    f"The groups of {dataset} are missing from {results.folder.shown}. Run the "
                    "sweep again to store them."
                )
        return found

    @cached_method
    def interval(self, dataset: str, model: str, split: str) -> tuple[float, float] | None:
        """The 95% interval of a score on a test split."""
        found = self.predictions(dataset, model).get(split)
        return score_interval(self.results.metric_on(dataset), found) if found else None

    @cached_method
    def distinct_texts(self, dataset: str, split: str) -> tuple[int, int]:
        """Counts a test split's texts without their copies, and all its rows."""
        texts = self.examples(dataset).filter(split=split).select(FIRST_COPY).to_series()
        return texts.n_unique(), len(texts)

    @cached_property
    def searches(self) -> list[RowSearch]:
        return row_searches(self.results)

    @cached_property
    def verdicts(self) -> list[Finding]:
        found = []
        for dataset in self.tests:
            questions = [
                Question.pair(model, baseline, self._shortfalls(dataset, [model, baseline]))
                for model, baseline in self.pairs
            ]
            rows = len(self.results.scored(dataset))
            unseen = pairs_without_the_leader(rows) if self.baseline and rows else 0
            found += self._findings(dataset, questions, unseen=unseen)
        return found

    @cached_property
    def effects(self) -> list[Finding]:
        grid, found = self.results.index.factors, []
        for dataset in self.tests:
            questions = [self._question(dataset, e) for e in effects(grid.levels, grid.names)]
            found += self._findings(dataset, questions)
        return found

    @cached_property
    def interactions(self) -> list[Finding]:
        grid, found = self.results.index.factors, []
        questions = list(map(_interaction_question, interactions(grid.levels, grid.names)))
        for dataset in self.tests:
            found += self._findings(dataset, questions, with_margin=False)
        return found

    def marked(
        self, dataset: str, model: str, measure: Measure, with_verdict: bool = True
    ) -> Score | None:
        """Returns a score for a table, with its first verdict. Only the score that made a row the
        leader is bold: its test score need not be the highest."""
        find = self.results.drop if measure.drop else self.results.score
        score = find(dataset, model, measure.split)
        if score is None:
            return None
        finding = self.first_finding(dataset, model, measure) if with_verdict else None
        word = finding.verdict.word if finding else ""
        mark = word if word in ("better", "worse") else ""
        leads = measure.split == "validation" and model == self.results.leader(dataset)
        return replace(score, mark=mark, bold=leads)

    def first_finding(self, dataset: str, model: str, measure: Measure) -> Finding | None:
        """The model's first comparison, if it has any."""
        return self._first_findings.get((dataset, model, measure))

    @cached_property
    def _first_findings(self) -> dict[tuple[str, str, Measure], Finding]:
        return {(f.dataset, f.question.subject, f.measure): f for f in reversed(self.verdicts)}

    @cached_method
    def recommendation(self, dataset: str) -> Recommendation | None:
        tests, chance = self.tests[dataset].as_trained(), self.chance[dataset]
        return recommend(self.results, tests, chance, self.difference, self.margin)

    @cached_method
    def promise(self, dataset: str) -> Promise | InputError | None:
        """Returns what an export of the leader would promise, or why it could not."""
        results, leader = self.results, self.results.leader(dataset)
        if not (leader and metric_of(results.metric).promises):
            return None
        try:
            run = chosen_run(results, dataset, leader)
            return Promise.of(results, dataset, leader, run) if run else None
        except InputError as error:
            return error

    @cached_method
    def refitted(self, dataset: str) -> Refitted | None:
        """Returns the leader's scores once it has also trained on validation, if it has."""
        leader = self.results.leader(dataset)
        return Refitted.of(self.results, dataset, leader) if leader else None

    @cached_method
    def errors(self, dataset: str, split: str) -> ErrorAnalysis:
        load, examples = partial(self.predictions, dataset), self.examples(dataset)
        return ErrorAnalysis(self.results, dataset, split, load, examples, self.pairs)

    def analyses(self, dataset: str) -> dict[str, ErrorAnalysis]:
        """Returns the error analysis of each test split on which the leader has answers."""
        leader = self.results.leader(dataset)
        splits = self.predictions(dataset, leader) if leader else {}
        return {split: self.errors(dataset, split) for split in splits}

    @cached_property
    def across_datasets(self) -> AcrossDatasets | None:
        return AcrossDatasets.of(self.results)

    @cached_method
    def size_curves(self, dataset: str) -> dict[str, list[SizePoint]]:
        """Returns the learning curves of the rows that differ only in how many training rows they
        get. Each stands under the name of its row with the most."""
        results, alike = self.results, dict[str, list[tuple[int, str]]]()
        for model in results.trained(dataset):
            row = results.index.models[model]
            same = digest(row.family, row.settings, row.code, row.pretrained)
            alike.setdefault(same, []).append((results.index.training_rows(dataset, model), model))
        return {
            max(members)[1]: [self._size_point(dataset, *member) for member in sorted(members)]
            for members in alike.values()
            if len(dict(members)) > 1
        }

    def _size_point(self, dataset: str, rows: int, model: str) -> SizePoint:
        scores = self.tests[dataset].evidence(model, Measure(IN_DOMAIN))
        assert scores
        alone = Contrast.of([(1, scores)])
        return SizePoint(rows, alone.estimate, alone.margin() if alone.testable else None)

    def _findings(
        self, dataset: str, questions: list[Question], with_margin: bool = True, unseen: int = 0
    ) -> list[Finding]:
        tests, margin = self.tests[dataset], self.margin if with_margin else None
        searched = {m for m in self.results.models if by_search(self.results, dataset, m)}
        found = []
        for measure in self.measures(dataset):
            for finding in tests.findings(questions, measure, self.difference, margin, unseen):
                if searched & finding.question.weights.keys():
                    finding = replace(finding, repeats="searches")
                found.append(self._allowing_for_the_search(finding))
        return found

    def _allowing_for_the_search(self, finding: Finding) -> Finding:
        models, dataset = finding.question.weights, finding.dataset
        rows = [row for model in models for row in searched_once(self.results, dataset, model)]
        if not (rows and finding.verdict.claims_something):
            return finding
        return replace(finding, verdict=finding.verdict.as_tuned_here(), searched_once=tuple(rows))

    def _question(self, dataset: str, effect: Effect) -> Question:
        scored = [pair for pair in effect.pairs if all(map(self.tests[dataset].load, pair))]
        sound = [pair for pair in scored if not any(map(self.chance[dataset].has_failed, pair))]
        scored = sound or scored  # with none, the finding names a row that failed
        weights = replace(effect, pairs=scored).weights()
        pairs = plural(len(effect.pairs), "pair")
        if len(scored) < len(effect.pairs):
            pairs = f"{len(scored)} of {pairs}"
        remark = "; ".join(filter(None, [pairs, self._shortfalls(dataset, list(weights))]))
        subject = f"{effect.factor}: {effect.level}"
        return Question(subject, effect.reference, weights, remark, _change(effect))

    def _shortfalls(self, dataset: str, models: list[str]) -> str:
        scores = {model: self.results.score(dataset, model) for model in models}
        return ", ".join(f"{m} {s.shortfall}" for m, s in scores.items() if s and s.shortfall)


def _interaction_question(interaction: Interaction) -> Question:
    effect = interaction.at_reference
    change = f"{effect.factor}: {effect.reference} to {effect.level}"
    return Question(
        f"{change}, with {interaction.factor}: {interaction.level}",
        f"with {interaction.factor}: {interaction.reference}",
        interaction.weights(),
        f"{plural(len(effect.pairs), 'pair')} on each side",
        f"{_change(effect)} with {interaction.factor} {interaction.level} rather than "
        f"{interaction.reference}",
    )


def _change(effect: Effect) -> str:
    return f"changing {effect.factor} from {effect.reference} to {effect.level}"
