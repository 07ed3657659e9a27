"""A study's index, `study.json`: what the study declares, and which runs make up each cell."""

from dataclasses import asdict, dataclass, field, fields
from pathlib import PurePath
from typing import Any, Literal, NamedTuple

from gele_ray.data.corpus import Corpus, Split, Unlabelled
from gele_ray.data.dataset import DatasetInfo
from gele_ray.data.notes import Note
from gele_ray.models.derived import RowKind
from gele_ray.task.labels import LabelType
from gele_ray.task.tasks import MultiLabel, Task

Params = dict[str, Any]
# A paused cell has work left, which the next sweep takes up. A dropped one was given no more.
Outcome = Literal["finished", "dropped", "paused"]

SEEDS_PER_SEARCH = 100_000  # search n tunes with n times this seed, and its finals count on from it
# Notes are stored twice: as sentences, for people and for other tools, and as records.
RECORDS_OF = {"notes": "note_records", "shortcuts": "shortcut_records"}
# An earlier release would take these for an F1.
_FURTHER_METRICS = (
    "function:",
    "f2:",
    "recall:",
    "precision:",
    "average_precision",
    "min_",
    "cost:",
)
RANDOM_TRIALS = 4  # scored before TPE takes over; Optuna's ten would leave most searches random


class CellKey(NamedTuple):
    """Names a cell: one model on one dataset, in one fold and one search."""

    dataset: str
    model: str
    fold: int | None = None
    search: int = 0

    @property
    def title(self) -> str:
        fold = "" if self.fold is None else f", fold {self.fold}"
        search = f", search {self.search}" if self.search else ""
        return f"{self.model} on {self.dataset}{fold}{search}"


@dataclass(frozen=True)
class TrialEntry:
    run_id: str
    params: Params
    pruned: dict[str, Any] | None = None  # its attempt's `path`, `status` and `scores`


@dataclass(frozen=True)
class FailureEntry:
    path: str
    trial: int | None


@dataclass(frozen=True)
class BudgetEntry:
    trials: int
    seeds: int


@dataclass(frozen=True)
class SpeedEntry:
    run_id: str  # whose weights were timed
    texts_per_second: float  # from raw text, on one CPU thread of the sweep's driver
    bytes: int  # of an export: the weights and any pretrained files
    passes: int = 1  # of which that is the fastest; a single one is too rough to rank rows by
    latency: float | None = None  # the median seconds for one text by itself
    feature_latency: float = 0.0  # the part of that which models on one encoder share


@dataclass(frozen=True)
class DropEntry:
    rung: int  # 0 is before any run of its own: it was judged by its encoder, frozen
    score: float | None  # on validation; None if its runs diverged, and the metric is a function


@dataclass(frozen=True)
class Confirmation:
    """What a row was given on a dataset, beyond the study's budget, to confirm a difference."""

    searches: int = 0  # in all; 0 if it has only the study's
    added_seeds: int = 0  # for each search


@dataclass(frozen=True)
class OutdatedChoice:
    """Says that a cell's settings and epochs were chosen by a rule that has since changed."""

    change: str
    chosen_by: str


@dataclass(frozen=True, kw_only=True)
class CellEntry:
    dataset: str
    model: str
    fold: int | None = None
    search: int = 0
    format: int  # of the release that scored it
    outcome: Outcome
    search_key: str
    budget: BudgetEntry
    enumerated: bool
    trials: list[TrialEntry]
    tpe_trials: int | None = None  # how many of them TPE chose, if that was recorded
    sampler: str | None = None  # the class of Optuna's that chose them instead
    scheduler: str | None = None  # the class of Tune's that could stop them
    chosen: Params | None  # None while its search is open
    finals: list[str]  # a run id for each seed
    failures: list[FailureEntry]
    speed: SpeedEntry | None = None
    outdated: OutdatedChoice | None = None
    rungs: list[int] = field(default_factory=list)  # with halving, the rows of each that it reached
    promoted: list[TrialEntry] = field(default_factory=list)  # its search runs that are no trials
    dropped: DropEntry | None = None
    refits: list[str] = field(default_factory=list)  # the finals, trained on validation too
    # Of a combined row: the rows that it had, each with its share if they are weighted.
    members: dict[str, float | None] = field(default_factory=dict)
    # Those that also trained on validation for its finals. Only an earlier release did that.
    members_with_validation: list[str] = field(default_factory=list)
    confirmation: Confirmation = field(default_factory=Confirmation)

    @property
    def seeds(self) -> int:
        return self.budget.seeds + self.confirmation.added_seeds

    @property
    def key(self) -> CellKey:
        return CellKey(self.dataset, self.model, self.fold, self.search)


@dataclass(frozen=True, kw_only=True)
class RowEntry:
    kind: RowKind
    family: str
    settings: Params  # as written, and as they are hashed
    unused: list[str]  # settings that it ignores
    space: dict[str, Any]
    pretrained: str | None
    code: dict[str, str]  # the hashes of the user's code, by setting
    preprocess: str | None = None  # the function's name
    train_rows: int | None = None
    adapt: str | None = None
    deterministic: bool
    may_fail: bool = False  # its family is known for seeds that fail to learn
    unavailable: str | None  # why its pretrained files could not be had
    key: str  # changes whenever its cells would

    @property
    def pretrained_name(self) -> str | None:
        """A Hub name whole, but of a path only the last part."""
        path = PurePath(self.pretrained or "")
        return path.name if path.is_absolute() else self.pretrained


@dataclass(frozen=True)
class DatasetEntry(DatasetInfo):
    """A dataset's entry in the index. It has no splits, notes or key until it has been read."""

    splits: dict[str, Split] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)
    folds: list[dict[str, Split]] = field(default_factory=list)
    shortcuts: list[Note] = field(default_factory=list)
    unlabelled: Unlabelled | None = None
    labelled: Split | None = None
    label_type: LabelType = "text"
    # Why its splits may differ from another entry's. Both are None if an earlier release wrote it.
    source: str | None = None  # a hash of its files and their reading options
    split_revision: int | None = None  # of the code that read and split them
    key: str | None = None  # changes whenever its cells would

    @property
    def corpus(self) -> Corpus:
        return Corpus(**{part.name: getattr(self, part.name) for part in fields(Corpus)})

    @property
    def task(self) -> Task:
        return self.splits["train"].task

    @property
    def labels(self) -> dict[str, dict[str, int]]:
        """The rows of each class, by split."""
        return {name: split.labels for name, split in self.splits.items()}


@dataclass(frozen=True)
class Factors:
    names: list[str]
    levels: dict[str, dict[str, str]]  # row -> factor -> level


@dataclass(frozen=True, kw_only=True)
class StudyIndex:
    name: str
    scale: dict[str, int]
    metric: str
    metric_code: str | None = None  # the hash of a user's function
    comparisons: list[tuple[str, str]]  # a model and its baseline
    factors: Factors
    models: dict[str, RowEntry]
    datasets: dict[str, DatasetEntry]
    margin: float | None = None  # from 0 to 1
    max_latency: float | None = None  # in seconds
    leader: str | None = None  # if it was chosen before the study
    has_texts: bool = False  # whether `examples/` holds every test text
    paused_after: float | None = None  # the time limit in seconds, if the last sweep reached it
    cells: list[CellEntry] = field(default_factory=list)  # the finished and the dropped ones
    unfinished: list[CellEntry] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        """Its stored form. `with_notes` is the way back."""
        stored = asdict(self)
        for dataset in stored["datasets"].values():
            for key, records in RECORDS_OF.items():
                dataset[records] = dataset[key]
                dataset[key] = [str(Note(**record)) for record in dataset[records]]
        return stored

    def requirements(self) -> list[str]:
        """Lists the features that a reader must know of, or it would misread the study."""
        datasets = self.datasets.values()
        used = {
            "folds": any(dataset.folds for dataset in datasets),
            "searches": any(cell.search for cell in self.cells + self.unfinished),
            "halving": any(cell.rungs or cell.dropped for cell in self.cells + self.unfinished),
            "groups": any(s.grouping for dataset in datasets for s in dataset.splits.values()),
            **{f"{row.kind} rows": row.kind != "trained" for row in self.models.values()},
            "adapted rows": any(row.adapt for row in self.models.values()),
            "multi-label": any(isinstance(d.task, MultiLabel) for d in datasets if d.splits),
            "pairs or columns": any(s.input_fields for d in datasets for s in d.splits.values()),
            "ordered classes": any(d.task.order for d in datasets if d.splits),
            "tuned thresholds": self.metric.startswith(("f1:", "f2:"))
            and any(d.task.classes_compete for d in datasets if d.splits),
            "latency limit": self.max_latency,
            "fixed leader": self.leader,
            "further metrics": self.metric.startswith(_FURTHER_METRICS),
        }
        return [feature for feature, is_used in used.items() if is_used]

    def training_rows(self, dataset: str, model: str, fold: int = 0) -> int:
        about = self.datasets[dataset]
        whole = (about.folds or [about.splits])[fold]["train"].rows
        return min(self.models[model].train_rows or whole, whole)

    def current_cells(self) -> dict[CellKey, CellEntry]:
        """Returns each cell's finished entry, or its unfinished one if it has none."""
        return {cell.key: cell for cell in self.unfinished + self.cells}


def with_notes(stored: dict[str, Any]) -> dict[str, Any]:
    """Gives a stored index its `Note`s in place of their sentences."""
    for dataset in stored["datasets"].values():
        for key, records in RECORDS_OF.items():
            dataset[key] = list(map(Note.restored, dataset[records], dataset[key]))
    return stored
