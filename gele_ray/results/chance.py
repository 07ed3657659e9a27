"""Whether a study's rows have learnt anything: their scores beside those of guessing."""

from collections.abc import Callable, Mapping
from functools import cached_property

from gele_ray.results.cached import cached_method
from gele_ray.results.findings import IN_DOMAIN
from gele_ray.results.stored import StudyResults, commonest_class
from gele_ray.stats import chance
from gele_ray.stats.contrast import ALPHA
from gele_ray.stats.evidence import Predictions


class Chance:
    """About one dataset. `load` gives a model's predictions by test split."""

    def __init__(
        self, results: StudyResults, dataset: str, load: Callable[[str], Mapping[str, Predictions]]
    ) -> None:
        self.results, self.dataset, self.load = results, dataset, load
        self.metric = results.metric_on(dataset)
        train = results.index.datasets[dataset].splits["train"]
        self.answer = commonest_class(train)
        if self.metric.kind == "cost":  # the best guess is the class whose misses would cost most
            costs = self.metric.amounts
            self.answer = max(train.labels, key=lambda c: train.labels[c] * costs.get(c, 1))
        elif self.metric.promises and self.metric.label in train.labels:
            self.answer = self.metric.label

    @cached_property
    def scores(self) -> dict[str, float]:
        """What always giving that answer scores on each split that some model has a score on."""
        results, dataset = self.results, self.dataset
        splits = {s: p for model in results.scored(dataset) for s, p in self.load(model).items()}
        for model in results.trained(dataset)[:1]:
            pooled = results.pooled(dataset, model, ["validation"])
            splits = {"validation": pooled["validation"].predictions, **splits}
        return {
            split: chance.mean_score(self.metric, chance.always(self.answer, like))
            for split, like in splits.items()
        }

    def has_failed(self, model: str) -> bool:
        """Whether every run of the model gives one answer to all texts."""
        runs, of = self.one_answer(model)
        return 0 < runs == of

    def beats_commonest(self, model: str, alpha: float = ALPHA) -> bool:
        test = self.load(model)[IN_DOMAIN]
        return chance.beats(self.metric, test, chance.always(self.answer, test), alpha)

    def shuffled_score(self, model: str) -> float:
        return chance.mean_score(self.metric, self._shuffled(model))

    @cached_method
    def has_learnt(self, model: str, alpha: float = ALPHA) -> bool:
        """Whether it beats on test both the commonest class and its own answers shuffled."""
        test = self.load(model).get(IN_DOMAIN)
        if test is None or not self.beats_commonest(model, alpha):
            return False
        return chance.beats(self.metric, test, self._shuffled(model), alpha)

    @cached_method
    def one_answer(self, model: str) -> tuple[int, int]:
        """Counts the model's runs that give every test text the same answer, and all its runs."""
        if (test := self.load(model).get(IN_DOMAIN)) is None:
            return 0, 0
        return chance.one_answer_runs(self.metric, test), len(test.predicted)

    def _shuffled(self, model: str) -> Predictions:
        shuffles = chance.SHUFFLES_FOR_A_FUNCTION if self.metric.is_function else chance.SHUFFLES
        return chance.shuffled(self.load(model)[IN_DOMAIN], shuffles)
