"""One run to be trained, and its id."""

from dataclasses import dataclass, field
from functools import cached_property

from gele_ray.data.corpus import Split
from gele_ray.hashing import digest
from gele_ray.models.contract import Model
from gele_ray.store.runs import Stage

LOOP_REVISION = 1  # raise it when the loop would train the same model differently
SEARCH_SEED = 0  # final runs count from 1


@dataclass(frozen=True, kw_only=True)
class Job:
    model: Model
    stage: Stage
    seed: int
    metric: str
    splits: dict[str, Split]  # a search run is given train and validation only

    floor: tuple[float, ...] = ()  # see pruning.py: it may end a run, but changes no step of it

    # None of these changes the result.
    title: str = ""
    keep_weights: bool = False
    features: dict[str, list[str]] = field(default_factory=dict)  # split -> index, then shards

    @cached_property
    def run_id(self) -> str:
        data = {name: [split.fingerprint] for name, split in self.splits.items()}
        if self.stage == "final":  # its predictions carry the rows' numbers
            for name in data.keys() - {"train"}:
                data[name].append(self.splits[name].numbering)
        identity = self.model.identity()
        return digest(LOOP_REVISION, identity, self.stage, self.seed, self.metric, data)

    def cached_files(self) -> list[str]:
        """What the worker's node must hold."""
        labels = [split.labels_file for split in self.splits.values()]
        features = [name for names in self.features.values() for name in names]
        return labels + features + (self.model.pinned.cached_files() if self.model.pinned else [])
