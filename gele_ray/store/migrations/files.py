"""Tells format 1's files, which have no checksum, from damaged ones: by their exact layout."""

from collections.abc import Iterable

_LAYOUTS = {
    "run.parquet": "run_id status cause stage seed metric family device threads seconds "
    "best_epoch classes settings data scores details versions files",
    "examples": "example text",
    "study.json": "name scale metric comparisons factors models datasets cells unfinished",
    "status.json": "done reused failed waiting running workers workers_wanted texts_per_second "
    "seconds_left id study state message started updated",
    "an export's model.json": "format classes text_columns origin family revision settings code "
    "pretrained sha256",
}


def needs_no_checksum(columns_or_keys: Iterable[str]) -> bool:
    return set(columns_or_keys) in (set(layout.split()) for layout in _LAYOUTS.values())
