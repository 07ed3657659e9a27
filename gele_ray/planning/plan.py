"""What a command would do: its cells, what is stored already, and what must be downloaded."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from gele_ray.common.errors import InputError, UnavailableError
from gele_ray.common.hashing import digest
from gele_ray.data.corpus import Corpus, Split, load_corpus
from gele_ray.data.dataset import Dataset
from gele_ray.data.download import Download, Fetchable
from gele_ray.derived.cell import DerivedCell
from gele_ray.derived.exported import seen_by_exports
from gele_ray.derived.kinds import derived_cells
from gele_ray.planning.cells import cell_specs, halving_of
from gele_ray.planning.scope import Scope
from gele_ray.search.cell import Cell
from gele_ray.search.halving import Halving
from gele_ray.store.checked_runs import prefetched
from gele_ray.store.files import DamagedError
from gele_ray.store.folder import OUTAGE_SECONDS, Folder
from gele_ray.store.index import Confirmation, Params, StudyIndex
from gele_ray.store.runs import Run, Runs
from gele_ray.store.studies import read_study
from gele_ray.study.default_metric import default_metric
from gele_ray.study.options import Options
from gele_ray.study.study import Study


class Plan(Scope):
    """The cells and downloads of one command. Planning writes nothing but the cache."""

    def __init__(
        self, study: Study, name: str, options: Options, unfetched: dict[str, str] | None = None
    ) -> None:
        """Makes the plan. `unfetched` holds the errors of failed weight downloads, by title."""
        super().__init__(study, name, options)
        self.is_paused = False
        self.runs = Runs(Folder(options.out))
        self.runs.folder.check_format()
        self.runs.folder.patience = OUTAGE_SECONDS  # not before: a wrong address must fail at once
        self.downloads: dict[str, list[Download]] = {}
        self.not_public: dict[str, str] = {}  # in a dry run: dataset -> how to obtain it
        available = [dataset for dataset in self.datasets if self._is_available(dataset)]
        self.model_downloads: dict[str, Sequence[Fetchable]] = {}  # by title
        for model in self.rows:
            self._locate(model, unfetched or {})
        is_imported = [
            row in self.study.derived and not self.study.members_of(row) for row in self.models
        ]
        if self.unavailable and len(self.unavailable) == len(self.rows) and not any(is_imported):
            raise InputError(next(iter(self.unavailable.values())))
        self.cells: list[Cell] = []
        self.derived_cells: list[DerivedCell] = []
        self.halvings: dict[str, Halving] = {}  # by dataset
        self.earlier = self.stored_study()
        with prefetched(self.runs, self.folder_name, self.earlier):
            for dataset in available:
                self.corpora[dataset.name] = self._read(dataset)
                self.sources[dataset.name] = digest(dataset.signature(options.data_folder))
            self.metric = self._checked_metric()
            self._add_cells(self.located)

    @property
    def has_work(self) -> bool:
        awaited = self.downloads or self.not_public or self.model_downloads or self.unfinished
        return bool(awaited) or not all(cell.complete for cell in self.derived_cells)

    @property
    def may_pause(self) -> bool:
        """Whether a time limit can come, or has come, before the study's end."""
        was_paused = self.earlier and self.earlier.paused_after
        return bool(self.options.time and (self.unfinished or self.awaited_rows or was_paused))

    @property
    def unfinished(self) -> list[Cell]:
        return [cell for cell in self.cells if cell.waiting or cell.is_held]

    @property
    def awaited_rows(self) -> list[str]:
        """The rows that have no cells until their weights are downloaded."""
        return [name for name in self.rows if name not in self.located | self.unavailable]

    @property
    def failures(self) -> list[Run]:
        return [run for cell in self.cells for run in cell.failures]

    def add_downloaded(self, unfetched: dict[str, str]) -> None:
        """Adds the cells of the rows whose weights have come. `unfetched` is as for a new plan."""
        self.model_downloads, awaited = {}, self.awaited_rows
        for name in awaited:
            self._locate(name, unfetched)
        self._add_cells([name for name in awaited if name in self.located])

    def confirm(self, wanted: dict[tuple[str, str], Confirmation]) -> None:
        """Gives these rows more searches or seeds. The stored index must be up to date."""
        self.confirmations |= wanted
        names = [name for name in self.rows if any(name == row for _, row in wanted)]
        self.cells = [cell for cell in self.cells if cell.spec.key.model not in names]
        self.earlier = self.stored_study()
        self._add_cells(names)

    def promote(self) -> list[Cell]:
        """Takes the decisions of halving that are due. Returns the cells that have new jobs."""
        return [cell for halving in self.halvings.values() for cell in halving.decide()]

    def settle_derived_cells(self) -> None:
        """Computes and stores the runs that the derived cells can have by now."""
        for cell in self.derived_cells:
            cell.settle(store=True)

    def stored_study(self) -> StudyIndex | None:
        try:
            return read_study(self.runs.folder, self.folder_name)
        except DamagedError:  # it is only an index of the runs, and this command writes it anew
            return None

    def _is_available(self, dataset: Dataset) -> bool:
        try:
            if wanted := dataset.downloads(self.options.data_folder):
                self.downloads[dataset.name] = wanted
            return not wanted
        except UnavailableError as error:
            if self.options.data_folder or not self.options.dry_run:
                raise
            self.not_public[dataset.name] = str(error)  # its published size gives a forecast
            return False

    def _locate(self, name: str, unfetched: dict[str, str]) -> None:
        model, folder = self.rows[name].ablated, self.options.data_folder
        source = model.source()
        try:
            if source and source.title in unfetched:
                self.unavailable[name] = unfetched[source.title]
            elif source and (wanted := source.downloads(folder)):
                # Two families may each need files of their own from one model.
                others = [d for d in self.model_downloads.get(source.title, []) if d not in wanted]
                self.model_downloads[source.title] = [*others, *wanted]
            else:
                self.located[name] = model.located(folder)
        except UnavailableError as error:
            self.unavailable[name] = str(error)

    def _read(self, dataset: Dataset) -> Corpus:
        options = self.options
        scale = options.max_train, options.max_test
        seen = seen_by_exports(self.study.derived, self.runs.folder)
        return load_corpus(dataset, options.data_folder, *scale, self.folds, seen)

    def _checked_metric(self) -> str:
        metric = self.study.metric or default_metric(
            list(filter(None, map(self._train_split, self.study.datasets)))
        )
        for name, corpus in self.corpora.items():
            train = corpus.splits["train"]
            train.task.check_metric(metric, list(train.labels), name)
        return metric

    def _train_split(self, dataset: Dataset) -> Split | None:
        """Also of a dataset that this command leaves out, or --datasets would change the metric."""
        if corpus := self.corpora.get(dataset.name):
            return corpus.splits["train"]
        if self.earlier and (stored := self.earlier.datasets.get(dataset.name)) and stored.splits:
            return stored.splits["train"]
        with suppress(InputError):  # the command that needs it will say what is wrong
            if not dataset.downloads(self.options.data_folder):
                return self._read(dataset).splits["train"]
        return None

    def _add_cells(self, names: Iterable[str]) -> None:
        """Adds these rows' cells, and builds anew all that rests on the list of cells."""
        recorded, derived = self._recorded_trials(), []
        for dataset in (dataset for dataset in self.datasets if dataset.name in self.corpora):
            corpus = self.corpora[dataset.name]
            for name in names:
                specs = cell_specs(self, dataset, name)
                self.cells += [Cell(s, self.runs, recorded.get(s.search_key())) for s in specs]
            if self.budget.halving is True:
                self.halvings[dataset.name] = halving_of(self, self.cells, dataset.name)
            for name in (name for name in self.models if name in self.study.derived):
                about = name, dataset.name, corpus, self.cells, self.awaited_rows, self.runs
                derived += derived_cells(self.study, self.metric, *about)
        self.derived_cells = derived
        self.promote()
        for cell in derived:
            cell.settle(store=False)
        self._restore_speeds()
        if self.may_pause:  # and any row may lead by then
            for trained in self.cells:
                trained.refit()

    def _restore_speeds(self) -> None:
        earlier = self.earlier.cells + self.earlier.unfinished if self.earlier else []
        speeds = {cell.speed.run_id: cell.speed for cell in earlier if cell.speed}
        for cell in self.cells:
            known = (speeds[run.run_id] for run in cell.final_results() if run.run_id in speeds)
            cell.speed = cell.speed or next(known, None)

    def _recorded_trials(self) -> dict[str, list[Params]]:
        """Returns each search's longest list of trials, except for enumerated searches."""
        cells = self.earlier.cells + self.earlier.unfinished if self.earlier else []
        return {
            cell.search_key: [trial.params for trial in cell.trials]
            for cell in sorted(cells, key=lambda cell: len(cell.trials))
            if not cell.enumerated
        }
