"""What a command covers of a study: its rows, datasets and budget, and what is known of them."""

from collections.abc import Iterable
from dataclasses import replace

from gele_ray.common.errors import unknown
from gele_ray.data.corpus import Corpus
from gele_ray.models.contract import Model
from gele_ray.search.cell_spec import Budget
from gele_ray.stats.factors import row_title
from gele_ray.store.index import Confirmation, StudyIndex
from gele_ray.store.studies import check_study_name
from gele_ray.study.options import Options
from gele_ray.study.study import Search, Study


class Scope:
    metric: str  # the study's, or else one that a plan chooses from the data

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
        self.confirmations: dict[tuple[str, str], Confirmation] = {}  # by dataset and row
        # Whether one row is finished before the next, so that a pause leaves whole rows.
        self.row_by_row = bool(options.time) or search.halving is True
        self.folds = options.folds or study.folds
        for dataset in self.datasets:  # before anything is downloaded
            if self.folds and not dataset.info().foldable:
                raise dataset.not_foldable()
        # A plan fills these in as it reads.
        self.corpora: dict[str, Corpus] = {}
        self.sources: dict[str, str] = {}  # by dataset: a hash of what its corpus was read from
        self.located: dict[str, Model] = {}
        self.unavailable: dict[str, str] = {}  # model -> why, and the fix
        self.earlier: StudyIndex | None = None  # the stored index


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
