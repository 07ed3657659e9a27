"""The hashes of the texts that models saw. They stay in the results folder, as a hash confirms a
guess at a text, and an export only names them."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from gele_ray.common import cache
from gele_ray.common.hashing import digest
from gele_ray.data.corpus import Split
from gele_ray.data.text_hashes import SCHEMA, text_hashes
from gele_ray.store.files import checked_parquet, to_parquet
from gele_ray.store.folder import Folder
from gele_ray.store.migrations.text_hashes import read_spellings


def write_text_hashes(folder: Folder, study: str, splits: Iterable[Split]) -> None:
    """A file is named by its split's fingerprint, and stays when the study's data changes, since
    an export may name it. Texts that this machine's cache lacks are passed over."""
    stored = folder.written_at(_home(study))
    for split in splits:
        if _name(split.fingerprint) not in stored and cache.has_table(split.texts_file):
            hashes = text_hashes(cache.read_table(split.texts_file)["text"], split.inputs)
            # Sorted, so that they show nothing of the rows' order or labels.
            keys = np.stack([key.to_numpy() for key in hashes.columns if key.type == pa.uint64()])
            first = np.unique(keys, axis=1, return_index=True)[1]
            content = to_parquet(hashes.take(first))
            folder.write(f"{_home(study)}/{_name(split.fingerprint)}", content)


def remove_text_hashes(folder: Folder, study: str) -> None:
    for name in folder.written_at(_home(study)):
        folder.remove(f"{_home(study)}/{name}")


def read_text_hashes(folder: Folder, study: str, fingerprints: list[str]) -> pa.Table | None:
    """Returns the hashes of all these splits, or None if the folder lacks some."""
    parts = []
    for fingerprint in fingerprints:
        part = checked_parquet(folder.read(f"{_home(study)}/{_name(fingerprint)}"))
        if part is None and (part := read_spellings(folder, _home(study), fingerprint)) is None:
            return None
        parts.append(part.cast(SCHEMA) if part.num_columns == len(SCHEMA) else part)
    return pa.concat_tables(parts)


def remember_folder(folder: Folder, study: str, fingerprints: list[str]) -> None:
    """Notes in this machine's cache where the hashes lie, so that an export need hold no path."""
    location = folder.shown if folder.is_uri else folder.location  # without any credentials
    cache.write_json(cache.root() / _note(study, fingerprints), {"results": location})


def remembered_folder(study: str, fingerprints: list[str]) -> Folder | None:
    noted = cache.read_json(cache.root() / _note(study, fingerprints))
    return Folder(noted["results"]) if noted else None


def _note(study: str, fingerprints: list[str]) -> str:
    return f"origins/{digest(study, fingerprints)}.json"


def _home(study: str) -> str:
    return f"studies/{study}/text_hashes"


def _name(fingerprint: str) -> str:
    return f"{fingerprint}.words.parquet"
