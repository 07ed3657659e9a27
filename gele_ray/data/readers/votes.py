"""What labellers said of each text, and the labels that their votes settle on."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gele_ray.common.errors import InputError
from gele_ray.data.notes import Note
from gele_ray.data.readers.columns import Columns
from gele_ray.data.spellings import look_alikes

Choice = frozenset[str]  # the labels that were chosen, out of all
Answers = dict[str, bool]  # yes or no, for only those labels that were asked about
Place = int | str
Labels = dict[Place, list[str] | None]  # by the first row of each text; None is not labelled

_REPEATED = "answered a question again, and its labeller's latest answer counts"
_OUTVOTED = "on which labellers disagree got the majority's answer"
_TIED = "on which labellers disagree had no majority, and so no label"
_PARTIAL = "with no answer for some of the labels counted as not labelled"
_ASSUMED = (
    "with one yes and no answer for some other labels got that label, as no text has two; for "
    "multi-label data give --label-separator ,"
)
_NONE_APPLIES = (
    "to which no label applies counted as not labelled, as no text has two labels; for "
    "multi-label data give --label-separator ,"
)


class Skipped(NamedTuple):
    """An entry that gives no label."""

    reason: str  # follows a count of entries, as in "2 annotations marked as cancelled"
    noun: str = "annotation"


class Vote(NamedTuple):
    """What one labeller said of one text."""

    where: int | str
    said: Choice | Answers | Skipped
    about: str | None = None  # equal in the rows of one text; None where each text has one row
    labeller: str = ""  # where it is known, a later vote replaces this labeller's earlier one
    time: float = 0  # of votes with the same time, the one further down is the later


@dataclass(frozen=True)
class Export:
    """A sheet that was recognised as a tool's export."""

    tool: str
    # From the columns of the text, gives the name of the question and the votes on it.
    votes: Callable[[Columns], tuple[str, Iterator[Vote]]]
    text_among: Sequence[int] = ()


def objects(value: Any) -> list[dict[str, Any]]:
    """Returns the objects in a list, and none for any other value."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


@dataclass
class Tally:
    """The votes of one export, by the first row of the text that they are on."""

    name: str
    exact_labels: bool
    said: dict[Place, list[Choice | Answers]] = field(default_factory=dict)
    remarks: dict[tuple[str, str], list[Place]] = field(default_factory=lambda: defaultdict(list))

    def add(self, votes: Iterable[Vote], names: Mapping[str, str]) -> None:
        """Counts the votes, with `names` in place of their labels' other spellings."""
        first_rows: dict[int, Place] = {}  # by hash, so that the texts need not be kept
        latest: dict[tuple[Place, str, tuple[str, ...]], tuple[int, float]] = {}  # place, time
        choices: dict[Choice, Choice] = {}  # equal choices share one object
        for where, said, about, labeller, time in votes:
            first = where if about is None else first_rows.setdefault(hash(about), where)
            counted = self.said.setdefault(first, [])
            if isinstance(said, Skipped):
                self.remarks[said.noun, f"{said.reason} did not count"].append(where)
                continue
            said = _respelt(said, names)
            place = len(counted)
            if labeller:
                question = (first, labeller, tuple(said) if isinstance(said, dict) else ())
                place, latest_time = latest.get(question, (place, time))
                if place < len(counted):
                    self.remarks["annotation", _REPEATED].append(where)
                if time < latest_time:
                    continue
                latest[question] = place, time
            counted[place : place + 1] = [
                said if isinstance(said, dict) else choices.setdefault(said, said)
            ]

    def settle(self, classes_compete: bool) -> Labels:
        """Returns each text's labels. Classes do not compete, either, where a text has several."""
        if any(isinstance(said, dict) for votes in self.said.values() for said in votes):
            return self._from_answers(classes_compete)
        has_several = any(len(said) > 1 for votes in self.said.values() for said in votes)
        decide = self._commonest if classes_compete and not has_several else self._of_majority
        return {at: decide(at, list(map(frozenset, votes))) for at, votes in self.said.items()}

    def notes(self) -> list[Note]:
        return [
            Note.of("votes", file=self.name, entries=len(at), noun=noun, remark=remark, places=at)
            for (noun, remark), at in self.remarks.items()
        ]

    def _commonest(self, where: Place, choices: list[Choice]) -> list[str] | None:
        """The one label that has most votes."""
        if empty := choices.count(frozenset()):
            self.remarks["annotation", "with nothing chosen did not count"] += [where] * empty
        counts = Counter(label for choice in choices for label in choice)
        won = [label for label, count in counts.items() if count == max(counts.values())]
        if len(counts) > 1:
            self.remarks["text", _TIED if len(won) > 1 else _OUTVOTED].append(where)
        return won if len(won) == 1 else None

    def _of_majority(self, where: Place, choices: list[Choice]) -> list[str] | None:
        """The labels that over half of the labellers chose."""
        if len(set(choices)) <= 1:
            return sorted(choices[0]) if choices else None
        counts = Counter(label for choice in choices for label in choice)
        won = [label for label, count in counts.items() if 2 * count > len(choices)]
        # Labellers who each chose another label have not agreed that none applies.
        tied = len(choices) / 2 in counts.values() or (not won and all(choices))
        self.remarks["text", _TIED if tied else _OUTVOTED].append(where)
        return None if tied else sorted(won)

    def _from_answers(self, classes_compete: bool) -> Labels:
        labels: Labels = dict.fromkeys(self.said)
        asked, any_no, answered = set[str](), False, {}
        for where, votes in self.said.items():
            pairs = Counter(p for said in votes if isinstance(said, dict) for p in said.items())
            margins = {label: pairs[label, True] - pairs[label, False] for label, _ in pairs}
            asked.update(margins)
            any_no = any_no or not all(yes for _, yes in pairs)
            tied = 0 in margins.values()
            if len(pairs) > len(margins):
                self.remarks["text", _TIED if tied else _OUTVOTED].append(where)
            if margins and not tied:
                labels[where] = sorted(label for label, margin in margins.items() if margin > 0)
                answered[where] = len(margins)
        has_gaps = any(count < len(asked) for count in answered.values())
        # Two spellings of a label would leave every text short of an answer.
        if any_no and has_gaps and not self.exact_labels and (alike := look_alikes(asked)):
            one, other, *_ = min(alike, key=lambda spellings: spellings[1])
            raise InputError(
                f"{self.name} asks about {one!r} for some texts and {other!r} for others. "
                "Spell them alike, or give --exact-labels if they are two."
            )
        classes_compete &= all(len(settled or ()) <= 1 for settled in labels.values())
        for where, count in answered.items():
            # A file without a single no lists only the labels that apply.
            partial = any_no and count < len(asked)
            if partial and not (classes_compete and labels[where]):
                labels[where] = None
                self.remarks["text", _PARTIAL].append(where)
            elif partial:
                self.remarks["text", _ASSUMED].append(where)
            elif classes_compete and not labels[where]:
                if len(asked) == 1:
                    labels[where] = [f"not {min(asked)}"]
                else:
                    self.remarks["text", _NONE_APPLIES].append(where)
        return labels


def _respelt(said: Choice | Answers, names: Mapping[str, str]) -> Choice | Answers:
    if not isinstance(said, dict):
        return frozenset(names.get(label, label) for label in said)
    yes = {names.get(label, label) for label, answer in said.items() if answer}
    return {name: name in yes for name in (names.get(label, label) for label in said)}
