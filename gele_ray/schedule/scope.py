"""What a command covers of a study: its rows, datasets and budget."""

from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from gele_ray.common.errors import InputError, unknown
from gele_ray.common.time_limit import NO_LIMIT, latency_seconds
from gele_ray.models.source.contents import Contents
from gele_ray.models.spaces import Space, size
from gele_ray.search.samplers import seeded
from gele_ray.stats.factors import row_title
from gele_ray.store.folder import OUTAGE_SECONDS, Folder
from gele_ray.store.studies import check_study_name
from gele_ray.study.options import Options
from gele_ray.study.study import Search, Study


@dataclass(frozen=True)
class Plugin:
    """A study's sampler or scheduler. It is only ever used through copies."""

    value: Any
    key: str  # a hash of its class and all that it holds

    @classmethod
    def of(cls, value: Any, prepare: Callable[[Any], Any] = deepcopy) -> Self | None:
        if value is None:
            return None
        try:
            return cls(copy := prepare(value), Contents(copy).key)
        except Exception as error:
            name = type(value).__name__
            raise InputError(f"{name} cannot be copied for each search: {error}.") from None

    @property
    def name(self) -> str:
        return type(self.value).__name__.replace("AsyncHyperBand", "ASHA")  # one class, two names


@dataclass(frozen=True)
class Budget:
    trials: int
    batch: int
    seeds: int
    prune: bool = False
    searches: int = 1
    halving: bool | Literal["trials"] = False
    sampler: Plugin | None = None
    scheduler: Plugin | None = None

    def searches_for(self, is_deterministic: bool, space: Space) -> int:
        """Returns the searches to run: one, where every search would end in the same run."""
        is_fixed = is_deterministic and (not self.trials or size(space) <= self.trials)
        return 1 if is_fixed else self.searches


class Scope:
    """A study as one command's options narrow or change it. It reads nothing."""

    def __init__(self, study: Study, name: str, options: Options) -> None:
        check_study_name(name)
        study = replace(study)  # checked anew, as its dict of models may have been changed since
        self.study, self.name, self.options = study, name, options
        self.folder_name = options.folder_name(name)
        names = _names_by_title(study) | {name: name for name in study.models}
        wanted = options.models and [names.get(title, title) for title in options.models]
        self.models = _select("model", study.models, wanted)
        self.rows = study.needed_rows(self.models)
        by_name = {dataset.name: dataset for dataset in study.datasets}
        self.datasets = [by_name[key] for key in _select("dataset", by_name, options.datasets)]
        search = study.search or Search(trials=0)
        self.budget = Budget(
            search.trials if options.trials is None else options.trials,
            search.batch,
            options.seeds or study.seeds,
            search.prune,
            options.searches or search.repeats or 1,
            search.halving,
            Plugin.of(search.sampler, seeded),
            Plugin.of(search.scheduler),
        )
        if options.executor == "serial" and self.budget.scheduler and self.budget.trials:
            raise InputError(
                "The study's scheduler is Ray Tune's, and --executor serial starts no Ray. Drop "
                "that flag, or debug a model with --trials 0."
            )
        self.confirms = study.confirm and not options.no_confirm
        self.fixes_searches = bool(options.searches or search.repeats)
        self.max_latency = latency_seconds(study.max_latency)
        if self.max_latency and options.keep_weights == "none":
            raise InputError("--max-latency times each model's weights. Leave out --keep-weights.")
        self.limit = options.time or NO_LIMIT
        # Whether one row is finished before the next, so that a pause leaves whole rows.
        self.row_by_row = bool(options.time) or search.halving is True
        self.folds = options.folds or study.folds
        for dataset in self.datasets:  # before anything is downloaded
            if self.folds and not dataset.info().foldable:
                raise dataset.not_foldable()

    @property
    def needs_tune(self) -> bool:
        return bool(self.study.callbacks or self.budget.scheduler)

    @property
    def tune_folder(self) -> Folder:
        """Where the callbacks' files go."""
        return Folder(self.options.out, OUTAGE_SECONDS).inside(f"tune/{self.folder_name}")

    def competes(self, name: str) -> bool:
        """Whether halving may drop the row. One on part of the data is a point of a learning curve,
        and is meant to score lower."""
        row = self.rows[name]
        return self.budget.halving is True and not row.is_one_step and not row.train_rows

    def climbs(self, name: str) -> bool:
        """Whether the row starts on halving's rungs. One with nothing to search, whose encoder is
        also tried frozen, is judged by that alone."""
        if not self.budget.halving or self.rows[name].is_one_step:
            return False
        frozen = {self.encoder_of(other) for other, row in self.rows.items() if row.is_one_step}
        is_judged = self.competes(name) and self.encoder_of(name) in frozen - {None}
        return bool(self.study.spaces[name]) or not is_judged

    def encoder_of(self, name: str) -> str | None:
        source = self.rows[name].model.source()
        return source.title if source else None


def _names_by_title(study: Study) -> dict[str, str]:
    """The names of the rows in a grid, by the titles that a report shows for them."""
    return {
        row_title(name, levels, [study.rows[name].model.resolved({}).settings()]): name
        for name, levels in study.grid.items()
    }


def _select(kind: str, known: Iterable[str], wanted: list[str] | None) -> list[str]:
    for name in wanted or []:
        if name not in known:
            raise unknown(kind, name, known, f"--{kind}s")
    return [name for name in known if wanted is None or name in wanted]
