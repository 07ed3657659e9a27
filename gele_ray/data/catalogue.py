"""The public benchmarks: where their files come from, and how each is read and split."""

# ruff: noqa: E501 (tables read best one row to a line)

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

from gele_ray.common import cache
from gele_ray.common.errors import InputError, UnavailableError, unknown
from gele_ray.data.dataset import Dataset, DatasetInfo, Record, Splits, collect
from gele_ray.data.download import Download, Origin, PublishedFiles
from gele_ray.data.notes import Note
from gele_ray.data.readers.decoding import published_lines
from gele_ray.data.readers.grids import csv_rows, find_separator
from gele_ray.data.readers.json_records import parse_json_lines
from gele_ray.data.splits import hold_out
from gele_ray.task.inputs import Inputs

MIRROR = "https://s3.amazonaws.com/fast-ai-nlp"
AG_FILES = "https://raw.githubusercontent.com/mhjabreel/CharCnn_Keras/master/data/ag_news_csv"


class PublishedDataset(Dataset):
    """A dataset whose files can be downloaded."""

    @abstractmethod
    def published(self) -> list[PublishedFiles]: ...

    def downloads(self, folder: Path | None) -> list[Download]:
        return [download for files in self.published() for download in files.downloads(folder)]

    def data_files(self, folder: Path | None) -> list[Path]:
        return [path for files in self.published() for path in files.paths(folder)]

    def signature(self, folder: Path | None) -> object:
        return [self.name, *map(cache.file_digest, self.data_files(folder))]


@dataclass(frozen=True)
class ZhangSet(PublishedDataset):
    """A dataset of Zhang, Zhao and LeCun (2015), with the GELE paper's settings for it."""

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

    def read(self, folder: Path | None, notes: list[Note]) -> Splits:
        unescape = unescape_ag if self.name == "ag_news" else unescape_breaks
        inputs = Inputs.of_texts(f"column_{number + 2}" for number in range(self.fields))
        train, test = (
            collect(read_zhang(path, self.classes, self.fields, unescape), path.name, notes, inputs)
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


def read_zhang(
    path: Path, classes: int, fields: int, unescape: Callable[[str], str]
) -> Iterator[Record]:
    """Reads their CSV layout: a class number from 1, then the text's fields."""
    allowed = {"", *(str(number) for number in range(1, classes + 1))}
    lines = (line for _, line in published_lines(path, "utf-8"))
    opening = list(islice(lines, 100))
    separator, _ = find_separator(opening or [""])
    rows = csv_rows(chain(opening, lines), str(path), separator or ",", "double")
    for number, (line, row) in enumerate(record for record in rows if "".join(record[1]).strip()):
        label = row[0].strip().removesuffix(".0")
        if number == 0 and label.lower() in ("class index", "class", "label"):
            continue  # the header that Kaggle's copies add
        if label not in allowed:
            raise InputError(
                f"{path}, line {line}: the first field must be a class from 1 to {classes}, "
                f"not {label[:40]!r}. Use the file as published."
            )
        if len(row) <= fields or "".join(row[fields + 1 :]).strip():
            raise InputError(
                f"{path}, line {line}: expected {fields + 1} fields, found {len(row)}. "
                "Use the file as published."
            )
        yield Record([unescape(cell).strip() for cell in row[1 : fields + 1]], label, line)


def unescape_breaks(text: str) -> str:
    return text.replace("\\n", " ").replace("<br />", " ")


def unescape_ag(text: str) -> str:
    """Undoes the escapes of AG's News, whose line break is a lone backslash: `will\\not`."""
    return text.replace("\\$", "$").replace("\\", " ")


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
MOVIE_SIZES = {"train": 7_974, "validation": 1_088, "test": 1_600, "cross": 3_771}


@dataclass(frozen=True)
class MoviesToProducts(PublishedDataset):
    """Movie reviews (Pang and Lee 2005), with customer reviews (Hu and Liu 2004) as `cross`."""

    name: str = "mr_cr"

    def info(self) -> DatasetInfo:
        return DatasetInfo(
            "MR to CR",
            citation="Pang and Lee 2005; Hu and Liu 2004",
            published_rows=MOVIE_SIZES,
            typical_words=22,
        )

    def defaults(self) -> dict[str, Any]:
        return {"max_length": 60}

    def published(self) -> list[PublishedFiles]:
        return [_MOVIES, _PRODUCTS]

    def read(self, folder: Path | None, notes: list[Note]) -> Splits:
        movies = collect(_sentences(_MOVIES.paths(folder)), _MOVIES.directory, notes)
        products = collect(_sentences(_PRODUCTS.paths(folder)), _PRODUCTS.directory, notes)
        share = len(movies) / (sum(MOVIE_SIZES.values()) - MOVIE_SIZES["cross"])
        sizes = {name: max(round(MOVIE_SIZES[name] * share), 2) for name in ("validation", "test")}
        return {**hold_out(movies, sizes, notes), "cross": products}


def _sentences(paths: list[Path]) -> Iterator[Record]:
    for path, label in zip(paths, ("positive", "negative"), strict=True):
        for number, line in published_lines(path, "cp1252"):
            yield Record([line.strip()], label, f"{path.name} line {number}")


PROTEST_STEMS = {"train": "train", "validation": "dev", "test": "test", "cross": "test_china"}
PROTEST_SIZES = {"train": 3_430, "validation": 457, "test": 687, "cross": 1_800}
PROTEST_PLACES = ("protest_news", "protest_news/Document", "ProtestNews-2019/Document", "Document")
HOW_TO_OBTAIN = (
    "The text of ProtestNews is not public. Ask the organisers for the files of URLs and labels "
    "(https://emw.ku.edu.tr/clef-protestnews-2019/), fetch the articles with the scripts in "
    "GitHub's emerging-welfare/ProtestNews-2019, put train_filled.json, dev_filled.json, "
    "test_filled.json and test_china_filled.json in DIR/protest_news, and pass --data DIR."
)


@dataclass(frozen=True)
class ProtestNews(Dataset):
    """CLEF 2019 ProtestNews, task 1: news from India, with news from China as `cross`."""

    name: str = "protest_news"

    def info(self) -> DatasetInfo:
        return DatasetInfo(
            "ProtestNews",
            citation="Hürriyetoğlu et al. 2019",
            published_rows=PROTEST_SIZES,
            typical_words=300,
        )

    def defaults(self) -> dict[str, Any]:
        return {"max_length": 256}

    def downloads(self, folder: Path | None) -> list[Download]:
        _protest_files(folder)
        return []

    def data_files(self, folder: Path | None) -> list[Path]:
        return [path for file in _protest_files(folder).values() for path in (file, _answers(file))]

    def signature(self, folder: Path | None) -> object:
        files = self.data_files(folder)
        return [self.name, *(path.is_file() and cache.file_digest(path) for path in files)]

    def read(self, folder: Path | None, notes: list[Note]) -> Splits:
        files = _protest_files(folder)
        return {split: collect(_articles(path), path.name, notes) for split, path in files.items()}


def _protest_files(folder: Path | None) -> dict[str, Path]:
    homes = [folder / place for place in PROTEST_PLACES] if folder else []
    home = next((home for home in homes if (home / "train_filled.json").is_file()), None)
    if home is None:
        raise UnavailableError(f"Dataset 'protest_news' was not found. {HOW_TO_OBTAIN}")
    files = {split: home / f"{stem}_filled.json" for split, stem in PROTEST_STEMS.items()}
    for path in files.values():
        if not path.is_file():
            raise InputError(f"{path} does not exist. {HOW_TO_OBTAIN}")
    return files


def _answers(articles: Path) -> Path:
    return articles.with_name(articles.name.removesuffix("_filled.json") + ".solution")


def _articles(path: Path) -> Iterator[Record]:
    answers, labelled = _read_answers(_answers(path)), False
    for line, article in parse_json_lines(published_lines(path, "utf-8"), path):
        where, text = f"{path}, line {line}", article.get("text")
        if not isinstance(text, str | None):
            raise InputError(f"{where}: `text` must be a string, not {str(text)[:40]}.")
        answer = answers.get(str(article.get("id")), "")
        label = _protest_label(article.get("label"), where) or answer
        labelled |= bool(label)
        yield Record([(text or "").strip()], label, line)
    if not labelled:
        raise InputError(
            f"No row of {path} has a label. The test files were handed out without them: put the "
            f"organisers' answers, lines of id, tab, label, in {_answers(path)}."
        )


def _read_answers(path: Path) -> dict[str, str]:
    answers = {}
    for number, line in published_lines(path, "utf-8") if path.is_file() else ():
        if fields := line.split():
            if len(fields) != 2:
                raise InputError(f"{path}, line {number}: expected an id, a tab and a label.")
            answers[fields[0]] = _protest_label(fields[1], f"{path}, line {number}")
    return answers


def _protest_label(value: object, where: str) -> str:
    label = "" if value is None else str(value).strip().removesuffix(".0")
    if label in ("", "nan"):
        return ""
    if label not in ("0", "1"):
        raise InputError(f"{where}: the label must be 0 or 1, not {label[:40]!r}.")
    return label


BENCHMARKS: dict[str, Dataset] = {
    dataset.name: dataset for dataset in [*ZHANG_SETS, MoviesToProducts(), ProtestNews()]
}


def benchmark(name: str) -> Dataset:
    """Returns a public dataset, such as "ag_news", from the data folder or a download."""
    if name not in BENCHMARKS:
        raise unknown("benchmark", name, BENCHMARKS)
    return BENCHMARKS[name]
