"""CLEF 2019 ProtestNews, task 1: news from India, with news from China as `cross`."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from gele_ray.common import cache
from gele_ray.common.errors import InputError, UnavailableError
from gele_ray.data.dataset import Dataset, DatasetInfo
from gele_ray.data.download import Download
from gele_ray.data.readers.json_records import parse_json_lines
from gele_ray.data.readers.text import published_lines
from gele_ray.data.rows import Record, collect

STEMS = {"train": "train", "validation": "dev", "test": "test", "cross": "test_china"}
SIZES = {"train": 3_430, "validation": 457, "test": 687, "cross": 1_800}
PLACES = ("protest_news", "protest_news/Document", "ProtestNews-2019/Document", "Document")
HOW_TO_OBTAIN = (
    "The text of ProtestNews is not public. Ask the organisers for the files of URLs and labels "
    "(https://emw.ku.edu.tr/clef-protestnews-2019/), fetch the articles with the scripts in "
    "GitHub's emerging-welfare/ProtestNews-2019, put train_filled.json, dev_filled.json, "
    "test_filled.json and test_china_filled.json in DIR/protest_news, and pass --data DIR."
)


@dataclass(frozen=True)
class ProtestNews(Dataset):
    name: str = "protest_news"

    def info(self) -> DatasetInfo:
        return DatasetInfo(
            "ProtestNews",
            citation="Hürriyetoğlu et al. 2019",
            published_rows=SIZES,
            typical_words=300,
        )

    def defaults(self) -> dict[str, Any]:
        return {"max_length": 256}

    def downloads(self, folder: Path | None) -> list[Download]:
        _find(folder)
        return []

    def data_files(self, folder: Path | None) -> list[Path]:
        return [path for file in _find(folder).values() for path in (file, _answers(file))]

    def signature(self, folder: Path | None) -> object:
        files = self.data_files(folder)
        return [self.name, *(path.is_file() and cache.file_digest(path) for path in files)]

    def read(self, folder: Path | None, notes: list[str]) -> dict[str, pa.Table]:
        files = _find(folder)
        return {split: collect(_articles(path), path.name, notes) for split, path in files.items()}


def _find(folder: Path | None) -> dict[str, Path]:
    homes = [folder / place for place in PLACES] if folder else []
    home = next((home for home in homes if (home / "train_filled.json").is_file()), None)
    if home is None:
        raise UnavailableError(f"Dataset 'protest_news' was not found. {HOW_TO_OBTAIN}")
    files = {split: home / f"{stem}_filled.json" for split, stem in STEMS.items()}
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
        label = _label(article.get("label"), where) or answers.get(str(article.get("id")), "")
        labelled |= bool(label)
        yield Record((text or "").strip(), label, line)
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
            answers[fields[0]] = _label(fields[1], f"{path}, line {number}")
    return answers


def _label(value: object, where: str) -> str:
    label = "" if value is None else str(value).strip().removesuffix(".0")
    if label in ("", "nan"):
        return ""
    if label not in ("0", "1"):
        raise InputError(f"{where}: the label must be 0 or 1, not {label[:40]!r}.")
    return label
