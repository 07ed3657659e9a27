"""Notes on the data. Each is a record of facts, and becomes a sentence where it is shown.

No fact is ever a text, as notes are stored and shown under --no-texts too. Results folders hold the
records, so a kind keeps its name and its facts; only its wording may change.
"""

import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from string import Formatter
from typing import Any

from gele_ray.common.units import listed, place_names, plural, some

SHOWN_CLASSES = 5
KEPT_PLACES = 6  # five are named, and a sixth shows that there are more
# Facts in our own words, or the names of splits. Any other that is no number is private.
_PUBLIC = {"split", "other", "missing", "encoding", "noun", "remark", "causes"}

_READ = "{file}: {format}; the text is {columns:fields} and the "
_LINKED = "{texts:text(s)} in more than one group ({places:places}). "
_SPILLED = "{file}: what spills over the last column in {rows:row(s)} "
_NEEDS_QUOTES = " ({places:places}). A text with the separator in it needs quotes."
_GUESSED = (
    " is not UTF-8. It was read as {encoding}; if wrongly, give --encoding or save it as UTF-8."
)
_TELLS = "The column {column!r} nearly gives the label away: {share:.0%} of the rows "
_ARE_LABEL = (
    " in it, and {precision:.0%} of those are {label!r}."
    "{has_others:if: Other values of it are as telling.}"
)
WORDING = {
    "sentence": "{sentence}",  # whose facts are not known
    # How a file was read
    "read": _READ + "label {label!r}.",
    "read_multi_label": _READ + "labels {label!r}: multi-label, {form}.",
    "read_pair": "{file}: {format}; the pair is {columns:pair}, and the label {label!r}"
    "{form:if:, which is multi-label, {form}}.",
    "read_columns": "Beside the text: {types:types}. --columns NAME:TYPE sets another type.",
    "read_unlabelled": "{file}: {format}; the unlabelled text is {columns:fields}.",
    "encoding_guessed": "{file}" + _GUESSED,
    "encodings_guessed": "{folder} ({files:file(s)})" + _GUESSED,
    "title_skipped": "{file}: skipped what stands above line {line} as a title.",
    "rows_above_header": "{file}: its header is on line {line}. Rows above it were read too.",
    "spill_joined": _SPILLED + "was joined to the text" + _NEEDS_QUOTES,
    "spill_unread": _SPILLED + "was not read" + _NEEDS_QUOTES,
    "loose_files": "{folder}: {files} file(s) beside the class folders were not read.",
    "empty_tables": "{folder}: no rows in {names:files}.",
    "not_tables": "{folder}: not read, as they are no tables: {names:files}.",
    "hidden_labels": "{folder}: the split {name!r} has no labels, so it was left out and a part of "
    "train takes its place.",
    "unread_splits": "{folder}: these of its splits were not read: {names:some}.",
    "examples_without_dash": "{file}: skipped {lines:line(s)} of examples with no dash in front, "
    "as Rasa does ({places:places}).",
    "votes": "{file}: {entries:{noun}(s)} {remark} ({places:places}).",
    "answers_unread": "{file} looks like Prodigy's export. With --label {label} its answers are "
    "not read, so a rejected label counts as true. Leave out --label to read them.",
    # Its rows and columns
    "incomplete_rows": "{file}: left out {rows:row(s)} with no {missing} ({places:places}).",
    "no_label_applies": "{file}: kept {rows:row(s)} to which no label applies ({places:places}).",
    "respelt": "{file}: {spellings:respellings}",
    "empty_places": "No row has {labels:some}. Each keeps its place in the order, and so counts in "
    "distances.",
    "uneven_numbers": "No label lies between {low} and {high}, so they count as neighbours, as in "
    "scikit-learn. To keep the places between them, list every value, as in --ordered 1,...,10.",
    "no_groups": "{file} has no column {column!r}, so its rows count as independent, and its "
    "groups cannot be kept out of train.",
    "date_column": "The column {column!r} holds dates. To train on the past and test on the "
    "latest rows, give --date {column:argument}.",
    "telling_value": _TELLS + "share one value" + _ARE_LABEL,
    "telling_blank": _TELLS + "are empty" + _ARE_LABEL,
    "like_a_pair": "The columns {columns:pair} look like a pair. If the label is about how they "
    "relate, give --pair {columns:arguments}, which keeps them apart.",
    "unread_columns": "Columns that no model reads predict the label: {columns:some}. To read "
    "them, give --columns {names:arguments}. Leave out any that is not known before the label "
    "is, as it may be the answer in disguise.",
    # How the rows were split
    "overlap_removed": "Took {taken:,} of {rows:row(s)} out of {split}, so that the scores are "
    "about unseen data: {causes:overlap}.",
    "validation_replaced": "Of validation's {rows:row(s)}, {causes:overlap}. Too few are left to "
    "choose on, so a part of train takes its place.",
    "seen_by_export": "Took {taken:,} of {rows:row(s)} out of {split}, for every model, as "
    "{export} was trained on them, their near-copies or their groups.",
    "hashes_without_words": "The hashes of {export} are from an earlier release, and show no "
    "edited copy of a text that it was trained on. Run its study's command again, and export it "
    "anew.",
    "also_added": "Train has {rows:row(s)} from --also."
    "{leaking:if: Left out {leaking:,} as copies of held-out texts, rows of their groups, or later "
    "than they are.}{repeated:if: Left out {repeated:,} whose text it has already.}",
    "near_copies": "Texts that nearly repeat another, and so are kept in the same split: "
    "{texts:,}.",
    "near_copies_tested": "Nearly the same as a training text: {copies:,} of the "
    "{rows:row(s)} in {split}. The report gives the scores with and without them.",
    "small_class": "Class {label!r} is too small to split; it stays in train.",
    "small_classes": "Classes {labels:some} are too small to split; they stay in train.",
    "groups_joined": _LINKED + "Groups that share a text stay in one split.",
    "groups_apart": _LINKED + "The groups are split as they are, and such a text stays in only "
    "one split, which leaves out {rows:row(s)}.",
    "folds_apart": "A text that stands in several groups is never trained on where it is tested, "
    "so a fold leaves out up to {rows:row(s)}.",
    "periods": "Split by date: {periods:periods}."
    "{divides_a_date:if: A date with many rows is divided, to keep the splits' sizes.}",
    "periods_apart": "Left out {taken:,} of {rows:row(s)}, so that no {noun} or near-copy stands "
    "in two periods. export --refit trains on them too.",
    "undated": "Left out {rows:row(s)} with no date, as they may be later than the test rows. "
    "export --refit trains on them too.",
    # What is odd about the splits
    "duplicates": "Duplicates in {split}: {repeated:row(s)} of {rows:,}.",
    "conflicting_duplicates": "Duplicates in {split}: {repeated:row(s)} of {rows:,}; texts whose "
    "rows are labelled differently: {conflicting:,}.",
    "shared_texts": "{split} shares the text of {rows:row(s)} with {other}.",
    "shared_with_train": "{split} shares the text of {rows:row(s)} with train, which flatters its "
    "scores. The published split is kept.",
    "shared_sides": "Pairs in {split} with a side that models train on: {texts:,} of {rows:,}."
    "{texts:if: If new pairs will share none, --group keeps a column's texts in one split.}",
    "unseen_labels": "Labels in {split} but not in train always count as errors: {labels:some}.",
    "lone_labels": "Labels with one row in train, as a typo or a total has: {labels:some}.",
    "alike_labels": "These labels look alike, but count as different classes: {labels:some}.",
}
NAMING_A_FLAG = ("like_a_pair", "unread_columns")  # the findings repeat these


@dataclass(frozen=True)
class Note:
    """One of the kinds in `WORDING`, with its facts as JSON values. `str` gives its sentence."""

    kind: str
    facts: dict[str, Any]
    private: dict[str, Any]  # the facts that come from the user's files: names, labels and dates

    @classmethod
    def of(cls, kind: str, **facts: Any) -> "Note":
        if "places" in facts:
            facts["places"] = facts["places"][:KEPT_PLACES]
        public = {k: v for k, v in facts.items() if k in _PUBLIC or isinstance(v, int | float)}
        return cls(kind, public, {k: v for k, v in facts.items() if k not in public})

    @classmethod
    def restored(cls, record: Mapping[str, Any], sentence: str) -> "Note":
        """Reads a stored note. Of one that a later release brought, only the sentence is kept."""
        if record["kind"] not in WORDING:
            return cls.of("sentence", sentence=sentence)
        return cls(record["kind"], record["facts"], record["private"])

    def __str__(self) -> str:
        return _Wording().format(WORDING[self.kind], **self.facts, **self.private)


def respelling_note(names: Mapping[str, str]) -> str:
    """Says which spellings were read as which class."""
    by_class: dict[str, list[str]] = {}
    for spelling, name in sorted(names.items()):
        by_class.setdefault(name, []).append(spelling)
    shown = [f"{some(others, 3)} as {some([name])}" for name, others in sorted(by_class.items())]
    if len(shown) > SHOWN_CLASSES:
        shown[SHOWN_CLASSES:] = [f"and so for {len(shown) - SHOWN_CLASSES:,} more"]
    return f"read {'; '.join(shown)}. --exact-labels keeps such spellings apart."


def overlap_in_words(causes: Iterable[Mapping[str, Any]]) -> str:
    """Says how many `rows` had a text or a group, as `shared` tells, of another `split`."""
    each = "{rows:,} had a {shared} that is also in {split}"
    return ", and ".join(map(each.format_map, causes))


def _periods(periods: Iterable[Sequence[str]]) -> str:
    return listed(f"{split} from {first} to {last}" for split, first, last in periods)


def _types(columns: Iterable[Mapping[str, Any]]) -> str:
    def facts(column: Mapping[str, Any]) -> Iterable[str]:
        yield column["kind"]
        yield from [plural(column["values"], "value")] * (column["kind"] == "category")
        yield from [f"{column['empty']:,} empty"] * bool(column["empty"])

    return listed(f"{column['name']!r} ({', '.join(facts(column))})" for column in columns)


_SPELLINGS: dict[str, Callable[[Any], str]] = {
    "argument": shlex.quote,
    "arguments": lambda names: shlex.quote(",".join(names)),
    "fields": lambda names: " + ".join(map(repr, names)),
    "files": lambda names: listed(names, most=5),
    "overlap": overlap_in_words,
    "pair": lambda names: listed(map(repr, names)),
    "periods": _periods,
    "places": place_names,
    "respellings": respelling_note,
    "some": some,
    "types": _types,
}


class _Wording(Formatter):
    """Adds to Python's formats: `{count:noun(s)}`, `{condition:if:words}` and the `_SPELLINGS`."""

    def format_field(self, value: Any, format_spec: str) -> str:
        if format_spec.endswith("(s)"):
            return plural(value, format_spec.removesuffix("(s)"))
        if format_spec.startswith("if:"):
            return format_spec.removeprefix("if:") if value else ""
        if format_spec in _SPELLINGS:
            return _SPELLINGS[format_spec](value)
        return format(value, format_spec)
