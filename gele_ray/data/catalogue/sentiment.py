"""Movie reviews (Pang and Lee 2005), with customer reviews (Hu and Liu 2004) as `cross`."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from gele_ray.data.dataset import DatasetInfo
from gele_ray.data.published_files import Origin, PublishedDataset, PublishedFiles
from gele_ray.data.readers.text import published_lines
from gele_ray.data.rows import Record, collect
from gele_ray.data.splits import hold_out

_MOVIES = PublishedFiles(
    "mr_cr",
    "rt-polaritydata",
    [
        Origin(
            "https://storage.googleapis.com/seldon-datasets/sentence_polarity_v1/"
            "rt-polaritydata.tar.gz",
            {"rt-polarity.pos": None, "rt-polarity.neg": None},
            487_770,
            "sha256:a05befe52aafda71d458d188a1c54506a998b1308613ba76bbda2e5029409ce9",
        )
    ],
)
_PRODUCTS = PublishedFiles(
    "mr_cr",
    "customerr",
    [
        # No checksum is published; the zip's own CRCs catch a cut or damaged download.
        Origin(
            "https://dl.fbaipublicfiles.com/senteval/senteval_data/datasmall_NB_ACL12.zip",
            {"custrev.pos": None, "custrev.neg": None},
        )
    ],
)
# MR has no official split. These are the sizes that Büyüköz et al. (2020) used.
SIZES = {"train": 7_974, "validation": 1_088, "test": 1_600, "cross": 3_771}


@dataclass(frozen=True)
class MoviesToProducts(PublishedDataset):
    name: str = "mr_cr"

    def info(self) -> DatasetInfo:
        return DatasetInfo(
            "MR to CR",
            citation="Pang and Lee 2005; Hu and Liu 2004",
            published_rows=SIZES,
            typical_words=22,
        )

    def defaults(self) -> dict[str, Any]:
        return {"max_length": 60}

    def published(self) -> list[PublishedFiles]:
        return [_MOVIES, _PRODUCTS]

    def read(self, folder: Path | None, notes: list[str]) -> dict[str, pa.Table]:
        movies = collect(_sentences(_MOVIES.paths(folder)), _MOVIES.directory, notes)
        products = collect(_sentences(_PRODUCTS.paths(folder)), _PRODUCTS.directory, notes)
        share = len(movies) / (sum(SIZES.values()) - SIZES["cross"])
        sizes = {name: max(round(SIZES[name] * share), 2) for name in ("validation", "test")}
        return {**hold_out(movies, sizes, notes), "cross": products}


def _sentences(paths: list[Path]) -> Iterator[Record]:
    for path, label in zip(paths, ("positive", "negative"), strict=True):
        for number, line in published_lines(path, "cp1252"):
            yield Record(line.strip(), label, f"{path.name} line {number}")
