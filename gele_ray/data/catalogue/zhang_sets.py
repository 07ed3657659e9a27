"""The eight datasets of Zhang, Zhao and LeCun (2015), with the GELE paper's settings for each."""

# ruff: noqa: E501 (tables read best one row to a line)

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from gele_ray.data.dataset import DatasetInfo
from gele_ray.data.published_files import Origin, PublishedDataset, PublishedFiles
from gele_ray.data.readers.zhang import read_zhang, unescape_ag, unescape_breaks
from gele_ray.data.rows import collect
from gele_ray.data.splits import hold_out

MIRROR = "https://s3.amazonaws.com/fast-ai-nlp"
AG_FILES = "https://raw.githubusercontent.com/mhjabreel/CharCnn_Keras/master/data/ag_news_csv"


@dataclass(frozen=True)
class ZhangSet(PublishedDataset):
    name: str
    title: str
    directory: str
    classes: int
    fields: int
    train_rows: int
    test_rows: int
    typical_words: int
    # GELE's Table 3, and its batch sizes.
    vocabulary: int
    max_length: int
    window: int
    batch_size: int

    def info(self) -> DatasetInfo:
        rows = {"train": self.train_rows, "test": self.test_rows}
        return DatasetInfo(
            self.title,
            citation="Zhang et al. 2015",
            published_rows=rows,
            typical_words=self.typical_words,
        )

    def defaults(self) -> dict[str, Any]:
        names = ("vocabulary", "max_length", "window", "batch_size")
        return {name: getattr(self, name) for name in names}

    def published(self) -> list[PublishedFiles]:
        return [PublishedFiles(self.name, self.directory, ORIGINS[self.directory])]

    def read(self, folder: Path | None, notes: list[str]) -> dict[str, pa.Table]:
        unescape = unescape_ag if self.name == "ag_news" else unescape_breaks
        train, test = (
            collect(read_zhang(path, self.classes, self.fields, unescape), path.name, notes)
            for path in self.data_files(folder)
        )
        # The paper holds out as many rows as the test set has; a slice could not spare them.
        complete = len(train) >= 0.99 * self.train_rows
        held_out = self.test_rows if complete else max(round(len(train) / 10), self.classes)
        return {**hold_out(train, {"validation": held_out}, notes), "test": test}


# fmt: off
ZHANG_SETS = [
    #        name               title       directory             classes, fields, train,   test,   words, vocabulary, length, window, batch
    ZhangSet("yelp_polarity",   "Yelp P.", "yelp_review_polarity_csv",   2,  1,   560_000,  38_000, 156, 150_000, 300, 20,  64),
    ZhangSet("yelp_full",       "Yelp F.", "yelp_review_full_csv",       5,  1,   650_000,  50_000, 158, 200_000, 300, 20,  64),
    ZhangSet("amazon_polarity", "Amz. P.", "amazon_review_polarity_csv", 2,  2, 3_600_000, 400_000,  91, 400_000, 256, 15, 128),
    ZhangSet("amazon_full",     "Amz. F.", "amazon_review_full_csv",     5,  2, 3_000_000, 650_000,  93, 400_000, 256, 15, 128),
    ZhangSet("ag_news",         "AG",      "ag_news_csv",                4,  2,   120_000,   7_600,  44,  50_000, 128, 15, 128),
    ZhangSet("sogou_news",      "Sogou",   "sogou_news_csv",             5,  2,   450_000,  60_000, 579,  56_000, 400, 15, 128),
    ZhangSet("yahoo_answers",   "Yah. A.", "yahoo_answers_csv",         10,  3, 1_400_000,  60_000, 112, 400_000, 256, 20, 128),
    ZhangSet("dbpedia",         "DBP",     "dbpedia_csv",               14,  2,   560_000,  70_000,  55, 400_000, 128, 15, 128),
]
# fmt: on

_ARCHIVES = {
    "sogou_news_csv": (384_269_937, "6b77fc935561d339b82aa552d7e31ea59eff492a494920579b3ce70604efb5c2"),
    "dbpedia_csv": (68_341_743, "42db5221ddedddb673a4cabcc5f3a7d869714c878bcfe4ba94b29d14aa38e417"),
    "yelp_review_polarity_csv": (166_373_201, "528f22e286cad085948acbc3bea7e58188416546b0e364d0ae4ca0ce666abe35"),
    "yelp_review_full_csv": (196_146_755, "56006b0a17a370f1e366504b1f2c3e3754e4a3dda17d3e718a885c552869a559"),
    "yahoo_answers_csv": (319_476_345, "2d4277855faf8b35259009425fa8f7fe1888b5644b47165508942d000f4c96ae"),
    "amazon_review_polarity_csv": (688_339_454, "d2a3ee7a214497a5d1b8eaed7c8d7ba2737de00ada3b0ec46243983efa100361"),
}  # fmt: skip
ORIGINS = {
    name: [
        Origin(f"{MIRROR}/{name}.tgz", {"train.csv": None, "test.csv": None}, size, f"sha256:{sha}")
    ]
    for name, (size, sha) in _ARCHIVES.items()
}
# These two archives have no published checksum, but their files do.
ORIGINS["amazon_review_full_csv"] = [
    Origin(
        f"{MIRROR}/amazon_review_full_csv.tgz",
        {
            "train.csv": "md5:31b268b09fd794e0ca5a1f59a0358677",
            "test.csv": "md5:0f1e78ab60f625f2a30eab6810ef987c",
        },
    )
]
ORIGINS["ag_news_csv"] = [
    Origin(f"{AG_FILES}/{name}", {name: f"sha256:{sha}"}, size)
    for name, size, sha in [
        (
            "train.csv",
            29_470_338,
            "76a0a2d2f92b286371fe4d4044640910a04a803fdd2538e0f3f29a5c6f6b672e",
        ),
        ("test.csv", 1_857_427, "521465c2428ed7f02f8d6db6ffdd4b5447c1c701962353eb2c40d548c3c85699"),
    ]
]
