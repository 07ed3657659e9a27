"""Finds the texts whose features some cells need and the cache lacks."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from gele_ray.common import cache
from gele_ray.common.hardware import CALLERS_CPU, Hardware
from gele_ray.common.terminal import ProgressBar
from gele_ray.data.corpus import Split
from gele_ray.features.cache import FeatureCache, compute_shard, save_shard
from gele_ray.features.featurizer import Featurizer
from gele_ray.planning.cost import CORE_FLOPS
from gele_ray.search.cell import Cell

ENCODED_BYTES, MOST_SHARDS = 1 << 16, 256  # a shard of long texts has so many bytes, or that share
START_SECONDS = 2  # of a process that computes features


@dataclass(frozen=True)
class MissingFeatures:
    """The rows of a split whose features are not in the cache."""

    featurizer: Featurizer
    split: Split
    rows: NDArray[np.int64]

    @property
    def flops(self) -> float:
        return len(self.rows) * self.featurizer.flops(self.split.mean_words)

    def shards(self) -> Iterator[tuple[NDArray[np.uint64], list[str]]]:
        """Yields keys and texts in shards, shortest first so that batches need little padding."""
        table = cache.read_table(self.split.texts_file)
        lengths = pc.binary_length(table["text"]).to_numpy()
        rows = self.rows[np.argsort(lengths[self.rows], kind="stable")]
        keys, texts, ends = table["key"].to_numpy(), table["text"], np.cumsum(lengths[rows])
        # An encoder is slow, and a pause loses the shard that it is on.
        is_encoder = self.featurizer.gpu_share > 0
        most_bytes = max(ENCODED_BYTES, lengths.sum() / MOST_SHARDS) if is_encoder else np.inf
        first = 0
        while first < len(rows):
            fitting = np.searchsorted(ends, ends[first] + most_bytes, side="right")
            part = rows[first : min(first + self.featurizer.shard_rows, int(fitting))]
            yield keys[part], [texts[int(row)].as_py() for row in part]
            first += len(part)


def compute_here(missing: MissingFeatures, hardware: Hardware) -> Iterator[int]:
    """Computes and caches the features in this process. Yields the size of each shard."""
    for keys, texts in missing.shards():
        save_shard(missing.featurizer, keys, compute_shard(missing.featurizer, texts, hardware))
        yield len(texts)


def compute_here_if_quick(featurizer: Featurizer, missing: list[MissingFeatures]) -> bool:
    """Tokenizes in this process where others would spend longer on starting and on loading the
    tokenizer, which this one needs anyway to time predictions. Returns whether it did."""
    seconds = sum(part.flops for part in missing) / CORE_FLOPS
    if featurizer.gpu_share or seconds > START_SECONDS + 2 * featurizer.load_seconds:
        return False
    total = sum(len(part.rows) for part in missing)
    with ProgressBar(featurizer.progress_title(total), total) as bar:
        for done in (done for part in missing for done in compute_here(part, CALLERS_CPU)):
            bar.update(done)
    return True


def by_featurizer(missing: list[MissingFeatures]) -> dict[Featurizer, list[MissingFeatures]]:
    groups: dict[Featurizer, list[MissingFeatures]] = {}
    for part in missing:
        groups.setdefault(part.featurizer, []).append(part)
    return groups


def find_missing_features(cells: list[Cell]) -> list[MissingFeatures]:
    wanted: dict[Featurizer, dict[str, Split]] = {}
    for cell in cells:
        for featurizer in cell.spec.featurizers():
            splits = list(cell.spec.corpus.splits.values())
            splits += [cell.spec.adaptation.texts] if cell.spec.adaptation else []
            wanted.setdefault(featurizer, {}).update({s.fingerprint: s for s in splits})
    return missing_among({featurizer: splits.values() for featurizer, splits in wanted.items()})


def missing_among(wanted: Mapping[Featurizer, Iterable[Split]]) -> list[MissingFeatures]:
    found: list[MissingFeatures] = []
    planned: list[tuple[Featurizer, NDArray[np.uint64]]] = []
    # Those with most columns first, as their shards serve the others too.
    for featurizer in sorted(wanted, key=lambda featurizer: -len(featurizer.columns())):
        cached = FeatureCache(featurizer)
        for split in wanted[featurizer]:
            keys, rows = np.unique(split.text_keys(), return_index=True)
            missing = cached.lacks(keys)
            for other, coming in planned:
                if other.key() == featurizer.key() and other.columns() >= featurizer.columns():
                    missing &= ~np.isin(keys, coming)
            if missing.any():
                found.append(MissingFeatures(featurizer, split, rows[missing]))
                planned.append((featurizer, keys[missing]))
    return found
