"""Hashes by which an export knows the texts that it was trained on, and a study leaves them out."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gele_ray.common.errors import InputError
from gele_ray.common.hashing import digest, digest_numbers
from gele_ray.common.units import plural
from gele_ray.data.near_copies import spelling_keys

Hashes = NDArray[np.uint64]


def text_hashes(texts: pa.ChunkedArray) -> Hashes:
    """The distinct hashes, sorted, so that they show nothing of the rows' order or labels."""
    return np.unique(spelling_keys(texts))


@dataclass(frozen=True)
class SeenTexts:
    """The texts that the study's exports were trained or chosen on."""

    by: str  # the exports' names
    hashes: Hashes

    @property
    def key(self) -> str:
        return digest(self.by, digest_numbers(self.hashes))

    def left_out(
        self, folds: list[dict[str, pa.Table]], notes: list[str]
    ) -> list[dict[str, pa.Table]]:
        """Returns the folds without these texts in any split that is tested on."""
        kept = [dict(fold) for fold in folds]
        for name in (name for name in folds[0] if name not in ("train", "validation")):
            for fold in kept:
                fold[name] = fold[name].filter(~self._is_known(fold[name]))
                if not len(fold[name]):
                    raise InputError(
                        f"{self.by} was trained on every text of the {name} split, so nothing is "
                        "left to test it on. Give a file with texts that were labelled since."
                    )
            counted = slice(None) if name == "test" else slice(1)  # folds share any other split
            whole, left = (sum(len(f[name]) for f in side[counted]) for side in (folds, kept))
            if left < whole:
                notes.append(
                    f"Took {whole - left:,} of {plural(whole, 'row')} out of {name}, for every "
                    f"model, as {self.by} was trained on them, their near-copies or their groups."
                )
        return kept

    def _is_known(self, rows: pa.Table) -> NDArray[np.bool_]:
        """A seen text gives away its near-copies and its group, as it would to a fresh model."""
        is_seen = np.isin(spelling_keys(rows["text"]), self.hashes)
        is_known = is_seen.copy()
        for column in {"near_key", "group"}.intersection(rows.column_names):
            sets = rows[column].to_numpy()
            is_known |= np.isin(sets, sets[is_seen])
        return is_known
