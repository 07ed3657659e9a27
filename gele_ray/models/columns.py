"""The columns of some inputs: as arrays for our models, and as a data frame for a user's."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gele_ray.common.hashing import text_keys
from gele_ray.models.classifier import Arrays
from gele_ray.task.inputs import Inputs

NO_COLUMNS = "the data has no columns. Name them with --columns, or columns= in a study file"
ONE_HOT_CATEGORIES = 32  # the commonest of a column
_EPOCH = datetime(2020, 1, 1)  # a near one, so that float32 tells minutes apart
_DATE_PARTS = 5
_LARGEST = 1e30  # well within float32


@dataclass(frozen=True)
class Columns:
    """Their values, a row for each input. Nothing in it is fitted."""

    numbers: NDArray[np.float32]  # (inputs, numbers), NaN where empty; a date gives several
    categories: NDArray[np.uint64]  # (inputs, categories): hashes, of which "empty" is one
    places: list[int]  # of the column that each of the numbers, and then the categories, is from

    @classmethod
    def of(cls, inputs: Inputs, texts: Sequence[str]) -> Self:
        rows = [inputs.parts(text).columns for text in texts]
        numbers, categories = [np.empty((len(rows), 0))], [np.empty((len(rows), 0), np.uint64)]
        of_numbers, of_categories = list[int](), list[int]()
        for place, field in enumerate(inputs.columns):
            cells = [row[place] for row in rows]
            if field.kind == "category":
                categories.append(text_keys(cells)[:, None])
                of_categories.append(place)
            else:
                numbers.append(_dates(cells) if field.kind == "date" else _floats(cells)[:, None])
                of_numbers += [place] * numbers[-1].shape[1]
        values = np.hstack(numbers).clip(-_LARGEST, _LARGEST).astype(np.float32)
        return cls(values, np.hstack(categories), of_numbers + of_categories)

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Any) -> Self:
        return replace(self, numbers=self.numbers[rows], categories=self.categories[rows])

    def emptied(self) -> Self:
        """The same rows, without any column."""
        return type(self)(self.numbers[:, :0], self.categories[:, :0], [])

    def scaling(self) -> Arrays:
        """Fits what `scaled` needs."""
        numbers = np.ma.masked_invalid(self.numbers.astype(np.float64))
        spreads = numbers.std(axis=0).filled(0)
        found = {"means": numbers.mean(axis=0).filled(0), "spreads": np.where(spreads, spreads, 1)}
        for n, keys in enumerate(self.categories.T):
            found[f"categories{n}"] = commonest(keys, ONE_HOT_CATEGORIES)
        return found

    def scaled(self, scaling: Arrays) -> NDArray[np.float32]:
        """For a network: the numbers' standard scores, marks of the empty ones, and the categories
        one-hot."""
        scores = np.nan_to_num((self.numbers - scaling["means"]) / scaling["spreads"])
        marks = [k[:, None] == scaling[f"categories{n}"] for n, k in enumerate(self.categories.T)]
        return np.hstack([scores, np.isnan(self.numbers), *marks]).astype(np.float32)


def commonest(keys: NDArray[np.uint64], most: int) -> NDArray[np.uint64]:
    """Returns the distinct keys, the commonest first."""
    distinct, counts = np.unique(keys, return_counts=True)
    return distinct[np.argsort(-counts, kind="stable")[:most]]


def plain_texts(inputs: Inputs, texts: Iterable[str]) -> list[str]:
    """Returns the inputs as a model of one text reads them."""
    return [" ".join(filter(None, inputs.parts(text).texts)) for text in texts]


def data_frame(inputs: Inputs, texts: Iterable[str]) -> Any:
    """Returns a pandas frame of the fields, under their names. Texts that were joined into one are
    called `text`."""
    import pandas as pd

    rows = list(map(inputs.parts, texts))
    is_joined = len(inputs.texts) > 1 and not inputs.is_pair
    names = ["text"] if is_joined else [field.name for field in inputs.texts]
    found: dict[str, Any] = {name: [row.texts[n] for row in rows] for n, name in enumerate(names)}
    for place, field in enumerate(inputs.columns):
        cells = [row.columns[place] for row in rows]
        if field.kind == "number":
            found[field.name] = _floats(cells)
        elif field.kind == "date":
            found[field.name] = np.array(list(map(_moment, cells)), "datetime64[us]")
        else:
            found[field.name] = pd.Series([cell or np.nan for cell in cells], dtype=object)
    return pd.DataFrame(found)


def _floats(cells: list[str]) -> NDArray[np.float64]:
    return np.array([float(cell or "nan") for cell in cells])


def _moment(cell: str) -> datetime | None:
    return datetime.fromisoformat(cell).replace(tzinfo=None) if cell else None


def _dates(cells: list[str]) -> NDArray[np.float64]:
    """Gives the time itself, and the parts of it that recur."""
    found = np.full((len(cells), _DATE_PARTS), np.nan)
    for row, at in enumerate(map(_moment, cells)):
        if at:
            found[row] = (at - _EPOCH) / timedelta(days=1), at.month, at.day, at.weekday(), at.hour
    return found
