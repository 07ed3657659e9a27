"""Which features the cache lacks, and where a job's features lie once it is filled."""

from collections.abc import Collection, Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gele_ray.common import cache
from gele_ray.common.hardware import Hardware
from gele_ray.common.hashing import text_keys
from gele_ray.data.corpus import Split
from gele_ray.features.cache import FeatureCache, compute_shard, save_shard
from gele_ray.features.featurizer import Featurizer
from gele_ray.training.job import Job

ENCODED_BYTES, MOST_SHARDS = 1 << 16, 256  # a shard of long texts has so many bytes, or that share
MOST_BYTES_AHEAD = 2e9  # of features that are stored for a row that may never get its turn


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


def texts_for(featurizer: Featurizer, split: Split) -> Split:
    """The texts that the featurizer is given: the split's own, or its pairs' sides, unlabelled."""
    if (inputs := featurizer.apart) is None:
        return split

    def table() -> pa.Table:
        pairs = cache.read_table(split.texts_file)["text"].to_pylist()
        texts = [side for pair in pairs for side in inputs.parts(pair).texts]
        return pa.table({"text": pa.array(texts, pa.large_string()), "key": text_keys(texts)})

    sides = replace(split, fingerprint=f"{split.fingerprint}-sides", rows=2 * split.rows)
    cache.table(sides.texts_file, table)
    return replace(sides, mean_words=split.mean_words / 2)


def keys_for(featurizer: Featurizer, split: Split) -> NDArray[np.uint64]:
    """The keys under which each row's features are cached: (rows,), or (rows, 2) for its sides."""
    keys = texts_for(featurizer, split).text_keys()
    return keys.reshape(-1, 2) if featurizer.apart else keys


def compute_here(missing: Iterable[MissingFeatures], hardware: Hardware) -> Generator[int]:
    """Computes and caches the features in this process. Yields the size of each shard."""
    for part in missing:
        for keys, texts in part.shards():
            save_shard(part.featurizer, keys, compute_shard(part.featurizer, texts, hardware))
            yield len(texts)


def missing_among(
    wanted: Mapping[Featurizer, Collection[Split]], later: Iterable[Featurizer] = ()
) -> list[MissingFeatures]:
    """A pass that has to be made also keeps what others, or `later` ones, would repeat it for."""
    found: list[MissingFeatures] = []
    planned: list[tuple[Featurizer, NDArray[np.uint64]]] = []
    others = list(dict.fromkeys([*wanted, *later]))
    # Those with most columns first, as their shards serve the others too.
    for featurizer in sorted(wanted, key=lambda featurizer: -len(featurizer.columns())):
        cached, shared = FeatureCache(featurizer), _shared(featurizer, others, wanted[featurizer])
        for split in (texts_for(featurizer, split) for split in wanted[featurizer]):
            keys, rows = np.unique(split.text_keys(), return_index=True)
            missing = cached.lacks(keys)
            for other, coming in planned:
                if other.key() == featurizer.key() and other.columns() >= featurizer.columns():
                    missing &= ~np.isin(keys, coming)
            if missing.any():
                found.append(MissingFeatures(shared, split, rows[missing]))
                planned.append((shared, keys[missing]))
    return found


def _shared(
    featurizer: Featurizer, others: Iterable[Featurizer], splits: Collection[Split]
) -> Featurizer:
    for other in (other for other in others if other.key() == featurizer.key()):
        size = sum(split.rows * other.stored_bytes(split.mean_words) for split in splits)
        if size <= MOST_BYTES_AHEAD:
            featurizer = featurizer.joined(other)
    return featurizer


class FeatureFiles:
    def __init__(self) -> None:
        self.caches: dict[Featurizer, FeatureCache] = {}
        self.files: dict[tuple[Featurizer, str], list[str]] = {}

    def of(self, job: Job) -> dict[str, list[str]]:
        featurizer = job.model.text_featurizer()
        if featurizer not in self.caches:
            self.caches[featurizer] = FeatureCache(featurizer)
        for split in job.texts.values():
            if (featurizer, split.fingerprint) not in self.files:
                found = self.caches[featurizer].write_index(keys_for(featurizer, split))
                self.files[featurizer, split.fingerprint] = found
        return {name: self.files[featurizer, s.fingerprint] for name, s in job.texts.items()}
