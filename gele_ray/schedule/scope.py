"""What a command covers of a study: its rows, datasets and budget."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from gele_ray.common.errors import unknown
from gele_ray.common.time_limit import NO_LIMIT
from gele_ray.models.spaces import Space, size
from gele_ray.stats.factors import row_title
from gele_ray.store.studies import check_study_name
from gele_ray.study.options import Options
from gele_ray.study.study import Search, Study


@dataclass(frozen=True)
class Budget:
    trials: int
    batch: int
    seeds: int
    prune: bool = False
    searches: int = 1
    halving: bool | Literal["trials"] = False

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
        )
        self.confirms = study.confirm and not options.no_confirm
        self.fixes_searches = bool(options.searches or search.repeats)
        self.limit = options.time or NO_LIMIT
        # Whether one row is finished before the next, so that a pause leaves whole rows.
        self.row_by_row = bool(options.time) or search.halving is True
        self.folds = options.folds or study.folds
        for dataset in self.datasets:  # before anything is downloaded
            if self.folds and not dataset.info().foldable:
                raise dataset.not_foldable()

    def competes(self, name: str) -> bool:
        """Whether halving may drop the row. One on part of the data is a point of a learning curve,
        and is meant to score lower."""
        row = self.rows[name]
        return self.budget.halving is True and not row.is_one_step and not row.train_rows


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
