"""The rows that are not trained: imported from a file or an export, or combined from other rows."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from gele_ray.common import paths
from gele_ray.common.errors import InputError
from gele_ray.common.remote import is_uri
from gele_ray.models.classifier import Arrays
from gele_ray.models.settings import Settings, setting
from gele_ray.stats.metrics import AnyMetric
from gele_ray.task.tasks import Scores, Targets, Task

RowKind = Literal["trained", "imported", "combined"]
COMBINATIONS: dict[str, type["Combination"]] = {}
NO_CLASS = "(no class)"  # what is stored for an imported answer that is none of the classes


@dataclass(frozen=True)
class Derived(Settings):
    kind: ClassVar[RowKind]
    # Both are part of run ids. Raise `revision` when the same settings would give other answers.
    family: ClassVar[str]
    revision: ClassVar[int]


@dataclass(frozen=True)
class Predictions(Derived):
    """Answers that were made elsewhere, as a model in the same tables and verdicts.

    Attributes:
        file: A table with the columns `predicted`, and `example` or `text` as `data split` wrote
            them. `seed` tells several runs apart. With a column `split` and answers on
            validation too, it can be recommended.
    """

    kind = "imported"
    family = "predictions"
    revision = 1

    file: str = setting("", locates=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (path := paths.resolve(self.file)).is_file():
            raise InputError(f"The file of predictions, {self.file!r}, does not exist.")
        object.__setattr__(self, "file", str(path))


@dataclass(frozen=True)
class Exported(Derived):
    """A model that `gele-ray export` wrote, tested as it is against the models trained now.

    Attributes:
        folder: The export.
        trust_code: Let it run its own Python source.
        trained_in: The results folder of its study, if that has moved. It tells which texts the
            export was trained on, and those leave the test splits.
        all_texts_new: Take it without that folder, as it has seen none of these texts.
    """

    kind = "imported"
    family = "export"
    revision = 1

    folder: str = setting("", locates=True)
    trust_code: bool = False
    all_texts_new: bool = False
    trained_in: str | None = setting(None, locates=True, added_later=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (path := paths.resolve(self.folder)).is_dir():
            raise InputError(f"The export {self.folder!r} does not exist, or is not a folder.")
        object.__setattr__(self, "folder", str(path))
        if self.trained_in and not is_uri(self.trained_in):
            object.__setattr__(self, "trained_in", str(paths.resolve(self.trained_in)))


@dataclass(frozen=True)
class Combination(Derived, ABC):
    """A model whose scores come from those of other models.

    Attributes:
        rows: The names of its members; by default all models that are trained and not adapted.
    """

    kind = "combined"

    rows: tuple[str, ...] | None = None

    def __init_subclass__(cls) -> None:
        if "family" in vars(cls):
            COMBINATIONS[cls.family] = cls

    def shares(self, fitted: Arrays) -> list[float] | None:
        """Each member's part in the result, if they are weighted. One with 0 is left out."""
        return None

    def fit(
        self, members: Sequence[Scores], labels: Targets, task: Task, metric: AnyMetric
    ) -> Arrays:
        """Returns what `scores` needs, from the members' scores on validation."""
        return {}

    def fit_of_one(self) -> Arrays | None:
        """The fit that leaves a lone member's scores as they are, if `fit` would change them."""
        return None

    def for_classes(self, fitted: Arrays, places: Sequence[int]) -> Arrays:
        """Returns the fit for other classes, each of which is treated as the one at its place."""
        return fitted

    @abstractmethod
    def scores(self, members: Sequence[Scores], fitted: Arrays, task: Task) -> Scores: ...
