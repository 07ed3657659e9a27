"""Takes the texts that an export has seen, and their near-copies, out of a study's test splits."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gele_ray.common.errors import InputError
from gele_ray.common.hashing import digest, digest_numbers
from gele_ray.common.units import plural
from gele_ray.data.near_copies import copy_sets_among


@dataclass(frozen=True)
class SeenTexts:
    """The texts that the study's exports were trained, chosen or adapted on."""

    by: str  # the exports' names
    hashes: pa.Table  # their `text_hashes`

    @property
    def key(self) -> str:
        words = self.hashes["words"].combine_chunks().flatten().to_numpy()
        return digest(self.by, digest_numbers(self.hashes["spelling"].to_numpy(), words))

    def left_out(
        self, labelled: pa.Table, folds: list[dict[str, pa.Table]], notes: list[str]
    ) -> list[dict[str, pa.Table]]:
        """Returns the folds of the `labelled` rows without these texts where they are tested."""
        if not self.hashes["words"].combine_chunks().value_lengths().to_numpy().all():
            notes.append(
                f"The hashes of {self.by} are from an earlier release, and show no edited copy of "
                "a text that it was trained on. Run its study's command again, and export it anew."
            )
        sets, seen_sets = copy_sets_among([labelled], self.hashes)
        seen = labelled["key"].to_numpy()[np.isin(sets, seen_sets)]
        kept = [dict(fold) for fold in folds]
        for name in (name for name in folds[0] if name not in ("train", "validation")):
            for fold in kept:
                fold[name] = fold[name].filter(~_is_known(fold[name], seen))
                if not len(fold[name]):
                    raise InputError(
                        f"{self.by} was trained on every text of the {name} split, or on a "
                        "near-copy of it, so nothing is left to test it on. Give a file with texts "
                        "that were labelled since."
                    )
            counted = slice(None) if name == "test" else slice(1)  # folds share any other split
            whole, left = (sum(len(f[name]) for f in side[counted]) for side in (folds, kept))
            if left < whole:
                notes.append(
                    f"Took {whole - left:,} of {plural(whole, 'row')} out of {name}, for every "
                    f"model, as {self.by} was trained on them, their near-copies or their groups."
                )
        return kept


def _is_known(rows: pa.Table, seen: NDArray[np.uint64]) -> NDArray[np.bool_]:
    """A seen text gives away its group, as it would to a fresh model."""
    is_seen = np.isin(rows["key"].to_numpy(), seen)
    if "group" not in rows.column_names:
        return is_seen
    groups = rows["group"].to_numpy()
    return np.isin(groups, groups[is_seen])
