"""The data and the pretrained files of a study, as far as they are on this machine."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from gele_ray.common.errors import InputError, UnavailableError
from gele_ray.common.hashing import digest
from gele_ray.data.corpus import Corpus, Split, load_corpus
from gele_ray.data.dataset import Dataset
from gele_ray.data.download import Fetchable
from gele_ray.models.contract import Model
from gele_ray.results.promises import check_rows_for_promise
from gele_ray.schedule.derived.answered import seen_by_exports
from gele_ray.schedule.scope import Scope
from gele_ray.stats.function_metric import FunctionMetric
from gele_ray.stats.metrics import AnyMetric
from gele_ray.store.folder import Folder
from gele_ray.store.index import DatasetEntry
from gele_ray.study.study import default_metric
from gele_ray.training.own_metric import checked_metric, function_name


class Inputs:
    """Reads what is here, and lists what must be downloaded. It writes nothing but the cache."""

    def __init__(self, scope: Scope, results: Folder, stored: Mapping[str, DatasetEntry]) -> None:
        self.scope, self.results, self.stored = scope, results, stored
        self.corpora: dict[str, Corpus] = {}
        self.sources: dict[str, str] = {}  # by dataset: a hash of what its corpus was read from
        self.located: dict[str, Model] = {}  # by row, with its pretrained files
        self.unavailable: dict[str, str] = {}  # by row: why, and the fix
        self.not_public: dict[str, str] = {}  # by dataset, in a dry run: how to obtain it
        self._functions: dict[str, FunctionMetric] = {}  # by dataset
        self.look_again({})

    def look_again(self, failed_downloads: Mapping[str, str]) -> None:
        """Takes in what has been downloaded since. The failures are messages, by title."""
        scope = self.scope
        self.data_downloads: dict[str, Sequence[Fetchable]] = {}  # by dataset
        self.model_downloads: dict[str, Sequence[Fetchable]] = {}  # by title
        arrived = [d for d in scope.datasets if d.name not in self.corpora and self._is_here(d)]
        for name in self.awaited_rows:
            self._locate(name, failed_downloads)
        imported = (n for n in scope.models if n in scope.study.derived)
        has_imported = any(not scope.study.members_of(name) for name in imported)
        if self.unavailable and len(self.unavailable) == len(scope.rows) and not has_imported:
            raise InputError(next(iter(self.unavailable.values())))
        for dataset in arrived:
            self.corpora[dataset.name] = self._read(dataset)
            self.sources[dataset.name] = digest(dataset.signature(scope.options.data_folder))
        if arrived or not self.corpora:
            self.metric = self._checked_metric()

    def metric_on(self, dataset: str) -> AnyMetric:
        """Returns what scores the dataset's runs, where `metric` is only its name."""
        return self._functions.get(dataset, self.metric)

    @property
    def are_complete(self) -> bool:
        return not (self.data_downloads or self.not_public or self.model_downloads)

    @property
    def awaited_rows(self) -> list[str]:
        """The rows that have no cells until their weights are downloaded."""
        return [name for name in self.scope.rows if name not in self.located | self.unavailable]

    def _is_here(self, dataset: Dataset) -> bool:
        options = self.scope.options
        try:
            if wanted := dataset.downloads(options.data_folder):
                self.data_downloads[dataset.name] = wanted
            return not wanted
        except UnavailableError as error:
            if options.data_folder or not options.dry_run:
                raise
            self.not_public[dataset.name] = str(error)  # its published size gives a forecast
            return False

    def _locate(self, name: str, failed_downloads: Mapping[str, str]) -> None:
        model, folder = self.scope.rows[name].ablated, self.scope.options.data_folder
        source = model.source()
        try:
            if source and source.title in failed_downloads:
                self.unavailable[name] = failed_downloads[source.title]
            elif source and (wanted := source.downloads(folder)):
                # Two families may each need files of their own from one model.
                others = [d for d in self.model_downloads.get(source.title, []) if d not in wanted]
                self.model_downloads[source.title] = [*others, *wanted]
            else:
                self.located[name] = model.located(folder)
        except UnavailableError as error:
            self.unavailable[name] = str(error)

    def _read(self, dataset: Dataset) -> Corpus:
        options = self.scope.options
        scale = options.max_train, options.max_test
        seen = seen_by_exports(self.scope.study.derived, self.results)
        return load_corpus(dataset, options.data_folder, *scale, self.scope.folds, seen)

    def _checked_metric(self) -> str:
        study = self.scope.study
        if code := study.metric_code:
            self._functions = {n: checked_metric(code, c, n) for n, c in self.corpora.items()}
            return function_name(code)
        trains = filter(None, map(self._train_split, study.datasets))
        metric = study.metric if isinstance(study.metric, str) else default_metric(list(trains))
        for name, corpus in self.corpora.items():
            train = corpus.splits["train"]
            train.task.check_metric(metric, list(train.labels), name)
            check_rows_for_promise(metric, corpus, name)
        return metric

    def _train_split(self, dataset: Dataset) -> Split | None:
        """Also of a dataset that this command leaves out, or --datasets would change the metric."""
        if corpus := self.corpora.get(dataset.name):
            return corpus.splits["train"]
        if (stored := self.stored.get(dataset.name)) and stored.splits:
            return stored.splits["train"]
        with suppress(InputError):  # the command that needs it will say what is wrong
            if not dataset.downloads(self.scope.options.data_folder):
                return self._read(dataset).splits["train"]
        return None
