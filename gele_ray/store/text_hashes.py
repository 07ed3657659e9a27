"""The hashes of each split's texts, kept beside a study so that any machine can export it."""

from collections.abc import Collection, Iterable

import pyarrow as pa

from gele_ray.data.corpus import Corpus, Split
from gele_ray.data.text_hashes import Hashes, text_hashes
from gele_ray.store.files import checked_parquet, to_parquet
from gele_ray.store.folder import Folder


def write_text_hashes(folder: Folder, study: str, splits: Iterable[Split]) -> None:
    """A file is named by its split's fingerprint, so one that is there is up to date."""
    stored = folder.written_at(_home(study))
    for split in (split for split in splits if _name(split) not in stored):
        hashes = pa.table({"hash": text_hashes(split.examples()["text"])})
        folder.write(f"{_home(study)}/{_name(split)}", to_parquet(hashes))


def remove_text_hashes(folder: Folder, study: str, but_for: Collection[Split] = ()) -> None:
    for name in folder.written_at(_home(study)).keys() - set(map(_name, but_for)):
        folder.remove(f"{_home(study)}/{name}")


def read_text_hashes(folder: Folder, study: str, split: Split) -> Hashes | None:
    """Where the folder lacks them, they come from this machine's cache, if that has the texts."""
    if (stored := checked_parquet(folder.read(f"{_home(study)}/{_name(split)}"))) is not None:
        hashes: Hashes = stored["hash"].to_numpy()
        return hashes
    is_cached = Corpus({"train": split}, []).cached
    return text_hashes(split.examples()["text"]) if is_cached else None


def _home(study: str) -> str:
    return f"studies/{study}/text_hashes"


def _name(split: Split) -> str:
    return f"{split.fingerprint}.parquet"
