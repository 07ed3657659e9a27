"""Finds the columns of the text and the label. If they are ambiguous, the error lists them."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from gele_ray.common.errors import InputError
from gele_ray.common.units import listed
from gele_ray.data.notes import Note
from gele_ray.data.readers.nested import are_spelt_objects, fields_in
from gele_ray.data.readers.sheet import Reading, Sheet, name_and_kind
from gele_ray.task.inputs import ColumnField, ColumnKind, Inputs, TextField, as_text, is_nested

# fmt: off
TEXT_NAMES = {
    "text", "texts", "sentence", "review", "content", "body", "message", "tweet", "comment",
    "document", "description", "question", "utterance", "abstract", "title", "headline", "article",
    "post",
}
LABEL_NAMES = {
    "label", "labels", "class", "classindex", "category", "target", "sentiment", "intent", "topic",
    "tag", "tags", "polarity",
}
# fmt: on


def plain_name(title: str) -> str:
    return re.sub(r"[\W_]", "", title[:80].casefold())


def repeats(values: Sequence[str]) -> bool:
    """Whether most values are met more than once, as labels are."""
    once = sum(count == 1 for count in Counter(values).values())
    return once <= (0.5 if len(values) < 50 else 0.2) * len(values) and once < len(values)


@dataclass(frozen=True)
class Columns:
    """The places in a row of the input's fields, the label, the group and the date."""

    inputs: Inputs
    text: list[int]  # of each of its texts
    beside: Mapping[int, ColumnKind | None]  # of each of its columns, with any type that was given
    label: int | None
    indicators: Sequence[int]  # a 0/1 column for each label; `label` is then the last of them
    group: int | None
    date: int | None
    spill: list[int]  # unnamed columns on the right, which few rows reach
    joiner: str | None  # what stood between a text and its spill, where they are neighbours
    spelt: Callable[[int, Any], str] = lambda number, cell: as_text(cell)  # see `with_types`
    slices: Sequence[int] = ()

    def values(self, row: Sequence[Any]) -> list[str]:
        """Returns the value of each field. A text that spilled over is made whole again."""
        texts = zip(self.inputs.texts, self.text, strict=True)
        values = [field.value(row[place]) for field, place in texts]
        if self.joiner:
            last = max((number for number, value in enumerate(values) if value), default=-1)
            pieces = [values[last], *(as_text(row[place]) for place in self.spill)]
            values[last] = self.joiner.join(filter(None, pieces))
        return values + [self.spelt(n, row[place]) for n, place in enumerate(self.beside)]

    def text_of(self, row: Sequence[Any]) -> str:
        """The row's words, by which the rows about one text are found."""
        return self.inputs.joined(self.values(row))

    def spills(self, row: Sequence[Any]) -> bool:
        return any(row[place].strip() for place in self.spill)

    def spill_warnings(self, name: str, lines: list[int | str]) -> list[Note]:
        """Warns of the rows, on `lines`, that go on beyond the named columns."""
        kind = "spill_joined" if self.joiner else "spill_unread"
        return [Note.of(kind, file=name, rows=len(lines), places=lines)] if lines else []


def _spelt(value: Any) -> str:
    tokenized = isinstance(value, list) and all(isinstance(word, str) for word in value)
    return as_text(" ".join(value) if tokenized else value)


def choose_columns(sheet: Sheet, reading: Reading) -> Columns:
    sample = sheet.sample()
    values = [[_spelt(row[place]) for row in sample] for place in range(len(sheet.columns))]
    chooser = _Chooser(sheet, sample, [list(filter(None, cells)) for cells in values])
    flag = "--pair" if reading.pair else "--text"
    text = [place for given in reading.text for place in chooser.named(given, flag, several=True)]
    if reading.pair and (len(text) != 2 or text[0] == text[1]):
        raise chooser.ask("needs two different columns for a pair", "--pair A,B")
    beside = dict(found for given in reading.columns for found in chooser.typed(given))
    labels = [] if sheet.label is None else [sheet.label]
    if reading.label and not labels:
        labels = chooser.named(reading.label, "--label", several=True)
    label = max(labels, default=None)
    group = None if reading.group is None else chooser.named(reading.group, "--group")[0]
    date = None if reading.date is None else chooser.named(reading.date, "--date")[0]
    slices = [p for given in reading.slice for p in chooser.named(given, "--slice", several=True)]
    if both := set(labels) & set(text):
        raise InputError(
            f"Column {sheet.columns[min(both)]!r} cannot be both the text and a label."
        )
    spill = [] if sheet.separator is None else chooser.sparse_tail(len(sample))
    text = text or [chooser.text({*labels, group, date, *spill, *beside, *slices})]
    for place in text:
        # What a model is asked about is a text, whatever it spells.
        chooser.refuse_objects(place, spelt=reading.classes is None or not reading.text)
    if label is None and reading.classes is None:
        plain = [p for p in beside if plain_name(sheet.columns[p]) in ("label", "labels")]
        label = plain[0] if plain else chooser.label({*text, group, date, *beside, *slices}, spill)
    for place in beside.keys() & {*labels, label, *text}:
        role = "text" if place in text else "label"
        raise InputError(
            f"Column {sheet.columns[place]!r} is the {role}, so it cannot be one of --columns."
        )
    if label is not None and sheet.label is None and are_spelt_objects(chooser.values[label]):
        problem = f"has objects in {sheet.columns[label]!r}, which are no labels"
        raise chooser.ask(problem, "--label FIELD")
    last = max(*text, *beside, *slices, label or 0, group or 0, date or 0)
    spill = [place for place in spill if place > last]
    follows_text = spill and spill[0] == text[-1] + 1
    joiner = f"{sheet.separator} " if follows_text else None
    texts = tuple(TextField(sheet.columns[place]) for place in text)
    untyped = tuple(ColumnField(sheet.columns[place], "category") for place in beside)
    inputs = Inputs(texts, bool(reading.pair), untyped)
    indicators = labels if len(labels) > 1 else ()
    return Columns(
        inputs, text, beside, label, indicators, group, date, spill, joiner, slices=slices
    )


@dataclass(frozen=True)
class _Chooser:
    sheet: Sheet
    sample: list[Sequence[Any]]
    values: list[list[str]]  # of each column, those in the sample that are not empty

    def named(self, given: str, flag: str, several: bool = False) -> list[int]:
        titles = self.sheet.columns
        for same in (str.__eq__, lambda a, b: a.strip().casefold() == b.strip().casefold()):
            found = [place for place, title in enumerate(titles) if same(title, given)]
            if len(found) == 1:
                return found
            if found:
                raise self.ask(f"has {len(found)} columns named {given!r}", f"{flag} NUMBER")
        if given.isdecimal() and 1 <= int(given) <= len(titles):
            return [int(given) - 1]
        if several and "," in given:
            return [place for part in given.split(",") for place in self.named(part, flag)]
        raise self.ask(f"has no column {given!r}", f"{flag} NAME or {flag} NUMBER")

    def typed(self, given: str) -> list[tuple[int, ColumnKind | None]]:
        """Finds those of --columns, each with the type that follows its name."""
        name, kind = (given, None) if self.sheet.has_column(given) else name_and_kind(given)
        if "," in name and not self.sheet.has_column(name):
            return [found for part in given.split(",") for found in self.typed(part)]
        if ":" in name and not self.sheet.has_column(name):
            raise self.ask(f"has no column {name!r}", "NAME, or NAME:number, :category or :date")
        return [(self.named(name, "--columns")[0], kind)]

    def sparse_tail(self, rows: int) -> list[int]:
        """Lists the last columns that have no name, and a value in few of the sampled `rows`."""
        places = range(max(self.sheet.text_among, default=len(self.values) - 1), 0, -1)
        unnamed = takewhile(lambda p: self.sheet.columns[p] == f"column_{p + 1}", places)
        return sorted(takewhile(lambda p: len(self.values[p]) <= rows / 4, unnamed))

    def text(self, taken: set[int | None]) -> int:
        free = [p for p in self.sheet.text_among or range(len(self.values)) if p not in taken]
        unlike_labels = [p for p in free if plain_name(self.sheet.columns[p]) not in LABEL_NAMES]
        prose = [place for place in unlike_labels if is_prose(self.values[place])]
        worded = [
            p for p in unlike_labels if any(c.isalpha() for v in self.values[p][:50] for c in v)
        ]
        varied = [place for place in worded if not repeats(self.values[place])]
        titled = self._titled(free, TEXT_NAMES)
        named_prose = sorted({*prose, *titled})
        # Objects look like prose, but are no rival to a field such as `data.text`.
        are_objects = prose and all(are_spelt_objects(self.values[p]) for p in named_prose)
        fields = [p for p in free if are_objects and self.sheet.columns[p].endswith(".text")]
        for found in (self._titled(free, {"text"}), fields, named_prose, varied, worded, free):
            if len(found) == 1:
                return found[0]
            if found:
                break
        fix = "--text COLUMN, or join some: --text A,B"
        if len(rivals := prose if len(prose) == 2 else found) == 2:
            pair = shlex.quote(",".join(self.sheet.columns[place] for place in rivals))
            fix += f". If the label is about how two texts relate, give --pair {pair}"
        raise self.ask("has no one column that is plainly the text", fix)

    def label(self, taken: set[int | None], spill: list[int]) -> int:
        free = [p for p, _ in enumerate(self.values) if p not in taken]
        filled = [place for place in free if self.values[place]]
        # A sorted file's sample may hold one class, so a constant column is a candidate too.
        few = [place for place in filled if repeats(self.values[place])]
        by_name = [self._titled(free, names) for names in ({"label", "labels"}, LABEL_NAMES)]
        for found in (*by_name, [p for p in few if p not in spill], few, filled):
            if len(found) == 1:
                return found[0]
            if found:
                break
        if not filled:
            raise InputError(
                f"{self.sheet.name} has no column of labels: it was read as {self.sheet.format}. "
                "If each line starts with its label, give --format label-text; if a character "
                "such as @ parts the text from the label, give it as --separator."
            )
        raise self.ask(
            "has no one column that is plainly the label",
            "--label COLUMN, or one 0/1 column for each label: --label A,B,C",
        )

    def refuse_objects(self, place: int, spelt: bool) -> None:
        has_objects = any(is_nested(row[place]) for row in self.sample)
        if has_objects or (spelt and are_spelt_objects(self.values[place])):
            raise self.ask(
                f"has objects in {self.sheet.columns[place]!r}, whose other fields could give the "
                "label away",
                "--text FIELD, or join some: --text A,B",
            )

    def _titled(self, places: list[int], names: set[str]) -> list[int]:
        return [place for place in places if plain_name(self.sheet.columns[place]) in names]

    def ask(self, problem: str, fix: str) -> InputError:
        shown = [
            f"{number} {title[:30]!r}" + (f" (such as {cells[0][:25]!r})" if cells else "")
            for number, (title, cells) in enumerate(
                zip(self.sheet.columns, self.values, strict=True), 1
            )
        ]
        more = f", and {len(shown) - 30} more" if len(shown) > 30 else ""
        fields = [
            f"{name[:60]!r} (such as {example[:25]!r})"
            for place, title in enumerate(self.sheet.columns[:30])
            for name, example in fields_in(title, [row[place] for row in self.sample]).items()
        ]
        if fields:
            more += f". Their fields: {listed(fields, most=20)}"
        return InputError(
            f"{self.sheet.name} {problem}. Its columns: {', '.join(shown[:30])}{more}. Give {fix}."
        )


def is_prose(values: list[str]) -> bool:
    """Whether values are varied, mostly letters, and several words or a script without spaces."""
    some = [value[:200] for value in values[:300]]
    joined = "".join(some)
    letters = sum(map(str.isalpha, joined))
    worded = joined.count(" ") >= len(some) or sum(c > "\u0e00" for c in joined) >= 3 * len(some)
    long = len(joined) > 30 * len(some)
    return letters > len(joined) / 2 and worded and (long or not repeats(values))
