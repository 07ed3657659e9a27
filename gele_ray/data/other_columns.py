"""What the columns that a study does not read have to tell: dates, and shortcuts to the label."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from gele_ray.data.readers.columns import Columns
from gele_ray.data.readers.dates import holds_dates
from gele_ray.data.readers.sheet import Sheet, as_text
from gele_ray.stats.shortcuts import LEAST_SHARE_OF_ROWS, gives_label_away

SAMPLE_ROWS, MOST_COLUMNS, LONGEST_VALUE = 10_000, 100, 80


class OtherColumns:
    """Keeps an even sample of a file's rows as they are read. Its sentences quote no value."""

    def __init__(self, sheet: Sheet, columns: Columns) -> None:
        read = {*columns.text, columns.label, *columns.indicators, *columns.spill}
        self.places = [place for place in range(len(sheet.columns)) if place not in read]
        # What stands beside a list of examples describes their class, and tells nothing more.
        self.places = [] if sheet.of_examples else self.places[:MOST_COLUMNS]
        self.titles = [sheet.columns[place] for place in self.places]
        self.sample: list[tuple[list[str], list[str]]] = []  # a row's values, and its labels
        self.rows, self.stride = 0, 1

    def add(self, values: Sequence[Any], labels: list[str]) -> None:
        if self.places and self.rows % self.stride == 0:
            spelt = [as_text(values[place])[:LONGEST_VALUE] for place in self.places]
            self.sample.append((spelt, labels))
            if len(self.sample) == 2 * SAMPLE_ROWS:  # an odd stride keeps both of two alternating
                self.sample, self.stride = self.sample[::3], 3 * self.stride
        self.rows += 1

    def with_dates(self) -> list[str]:
        return [
            title
            for number, title in enumerate(self.titles)
            if holds_dates(title, (values[number] for values, _ in self.sample))
        ]

    def shortcuts(self) -> list[str]:
        found = (self._shortcut(number, title) for number, title in enumerate(self.titles))
        return list(filter(None, found))

    def _shortcut(self, column: int, title: str) -> str | None:
        class_rows = Counter(label for _, labels in self.sample for label in labels)
        rows_with, rows = Counter(values[column] for values, _ in self.sample), len(self.sample)
        labels_with: dict[str, Counter[str]] = defaultdict(Counter)
        for values, labels in self.sample:
            if rows_with[values[column]] >= LEAST_SHARE_OF_ROWS * rows:
                labels_with[values[column]].update(labels)
        telling = [
            (hits, value, label)
            for value, counts in labels_with.items()
            for label, hits in counts.most_common(1)
            if gives_label_away(
                hits, rows_with[value], class_rows[label], rows, len(labels_with) * len(self.titles)
            )
        ]
        if not telling:
            return None
        hits, value, label = max(telling)
        which = "have one value in it" if value else "are empty in it"
        others = " Other values of it are as telling." if len(telling) > 1 else ""
        return (
            f"The column {title!r} nearly gives the label away: {rows_with[value] / rows:.0%} of "
            f"the rows {which}, and {hits / rows_with[value]:.0%} of those are {label!r}.{others}"
        )
