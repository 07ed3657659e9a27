"""Reads the hashes of earlier releases, which are of whole texts and so show no edited copy."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gele_ray.data.text_hashes import SCHEMA
from gele_ray.store.files import checked_parquet
from gele_ray.store.folder import Folder

SEEN_TEXTS = "seen_texts.safetensors"  # in an export


def without_words(spellings: NDArray[Any]) -> pa.Table:
    no_words = pa.repeat(pa.scalar([], SCHEMA.field("words").type), len(spellings))
    return pa.table([spellings.view(np.uint64), no_words], schema=SCHEMA)


def read_spellings(folder: Folder, home: str, fingerprint: str) -> pa.Table | None:
    stored = checked_parquet(folder.read(f"{home}/{fingerprint}.parquet"))
    return None if stored is None else without_words(stored["hash"].to_numpy())
