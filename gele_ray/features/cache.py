"""The feature cache, which computes each text's features only once.

They are stored in Arrow shards under the featurizer's key, and found by each text's hash. A shard
appears whole or not at all, and two writers at worst store a text twice.
"""

import json
import time

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gele_ray.common import cache
from gele_ray.common.errors import CacheError
from gele_ray.common.hardware import Hardware
from gele_ray.common.hashing import digest, digest_numbers
from gele_ray.features.featurizer import Features, Featurizer


def compute_shard(featurizer: Featurizer, texts: list[str], hardware: Hardware) -> pa.Table:
    started = time.perf_counter()
    computed = featurizer.compute(texts, hardware)
    each = (time.perf_counter() - started) / len(texts)
    return computed.append_column("seconds", pa.array(np.full(len(texts), each, np.float32)))


def save_shard(featurizer: Featurizer, keys: NDArray[np.uint64], computed: pa.Table) -> None:
    folder = f"features/{featurizer.key()}/{'+'.join(sorted(featurizer.columns()))}"
    shard = computed.append_column("key", pa.array(keys)).combine_chunks()
    cache.write_table(f"{folder}/{digest_numbers(keys)}.arrow", shard)
    label = cache.root() / "features" / featurizer.key() / "about.txt"
    if not label.exists():
        with cache.writing(label) as scratch:
            scratch.write_text(featurizer.about())


class FeatureCache:
    """The texts that the cache holds for a featurizer at this moment."""

    def __init__(self, featurizer: Featurizer) -> None:
        self.featurizer = featurizer
        self.names: list[str] = []
        keys = [np.empty(0, dtype=np.uint64)]
        for path in sorted((cache.root() / "features" / featurizer.key()).glob("*/*.arrow")):
            if not featurizer.columns() <= set(path.parent.name.split("+")):
                continue
            name = path.relative_to(cache.root()).as_posix()
            shard = cache.read_table(name) if cache.has_table(name) else pa.table({})
            if not featurizer.columns() <= set(shard.column_names):  # its texts are computed again
                path.unlink(missing_ok=True)
                continue
            keys.append(shard["key"].to_numpy().copy())
            self.names.append(name)
        self.starts = np.cumsum([len(part) for part in keys])
        self.keys, self.places = np.unique(np.concatenate(keys), return_index=True)

    def lacks(self, keys: NDArray[np.uint64]) -> NDArray[np.bool_]:
        return ~np.isin(keys, self.keys)

    def write_index(self, keys: NDArray[np.uint64]) -> list[str]:
        """Writes an index of these texts' shards and rows. Returns its name, then the shards'.

        The keys of pairs that are read apart are (pairs, 2).
        """
        shape, keys = keys.shape, keys.ravel()
        if self.lacks(keys).any():  # searchsorted would answer with another text's place
            raise CacheError.lost(cache.root() / "features" / self.featurizer.key())
        places = self.places[np.searchsorted(self.keys, keys)]
        shards = np.searchsorted(self.starts, places, side="right") - 1
        used, shard_of = np.unique(shards, return_inverse=True)
        names = [self.names[shard] for shard in used]
        key = digest(self.featurizer.key(), digest_numbers(keys), *shape[1:])
        index = pa.table(
            {
                "shard": pa.array(shard_of, pa.int32()),
                "row": pa.array(places - self.starts[shards], pa.int32()),
            },
            metadata={"shards": json.dumps(names), "key": key, "shape": json.dumps(shape)},
        )
        name = f"indexes/{digest(key, names)}.arrow"
        cache.write_table(name, index)
        return [name, *names]


def open_features(index_name: str) -> Features:
    index = cache.read_table(index_name)
    about = index.schema.metadata
    shape = json.loads(about.get(b"shape", "-1"))
    return Features(
        [cache.read_table(name) for name in json.loads(about[b"shards"])],
        index["shard"].to_numpy().reshape(shape),
        index["row"].to_numpy().reshape(shape),
        about[b"key"].decode(),
    )
