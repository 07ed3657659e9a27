"""The order of classes such as stars or grades: the one that is given, and the one that they look
as if they had. An order may have places that no row holds. They count in every distance."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import pairwise
from shlex import quote
from typing import Any

from gele_ray.common.errors import InputError
from gele_ray.common.units import some
from gele_ray.stats.metrics import ALL_SCORES_UP_TO_CLASSES
from gele_ray.task.inputs import as_text

MOST_PLACES = ALL_SCORES_UP_TO_CLASSES  # an answer rests on every class's score
LEAST_LIKELY, HIGHEST_RATING = 3, 10  # with two classes, an order says nothing

_RATING = re.compile(r"(?:p|priority|level|grade|rating|sev|severity)? ?(\d+) ?(?:stars?|/\d+)?")
_SCALES = [
    "a1,a2,b1,b2,c1,c2",
    "none,trivial,lowest,very low,low,minor,mild,normal,medium,moderate,major,high,very high,"
    "highest,severe,urgent,critical,blocker",
    "very negative,negative,somewhat negative,neutral,somewhat positive,positive,very positive",
    "terrible,very poor,very bad,poor,bad,fair,average,ok,good,very good,great,excellent",
    "strongly disagree,disagree,neutral,agree,strongly agree",
    "very dissatisfied,dissatisfied,neutral,satisfied,very satisfied",
    "never,rarely,sometimes,often,always",
    "very easy,easy,medium,hard,difficult,very hard",
    "beginner,elementary,intermediate,advanced,expert",
]


def as_given(ordered: Any) -> bool | list[str]:
    """Reads the option: a list of classes or a text of them, or else whether there is an order."""
    if ordered is None or isinstance(ordered, bool):
        return bool(ordered)
    if isinstance(ordered, str):
        ordered = next(csv.reader(ordered.splitlines(), skipinitialspace=True), [])
    if not isinstance(ordered, Iterable) or isinstance(ordered, set | frozenset | dict):
        raise InputError(f"ordered must be True or a list of the classes, not {ordered!r:.80}.")
    names = list(map(as_text, ordered))
    if len(names) == 3 and names[1] == "..." and all(re.fullmatch(r"-?\d+", n) for n in names[::2]):
        low, high = sorted(ends := list(map(int, names[::2])))
        _check_size(high - low + 1)
        names = list(map(str, range(low, high + 1)))[:: 1 if low == ends[0] else -1]
    if len(names) < 2 or {"", "..."} & set(names):
        raise InputError(
            "--ordered takes all classes from the lowest to the highest, with commas between them, "
            f"such as low,medium,high or 1,...,5. It was given {some(names) or 'none'}."
        )
    return names


def order_of(
    classes: Collection[str], listed: Sequence[str], find: Callable[[str], str | None]
) -> list[str]:
    """Returns the order that is `listed`, or else that of numbers. `find` gives the class that a
    name spells, if any."""
    order = [find(name) or name for name in listed] or by_value(classes)
    if order is None:
        guess = likely_order(classes)
        raise InputError(
            f"The labels ({some(classes)}) are not all different numbers, so --ordered needs them "
            "from the lowest to the highest"
            + (f", as in {as_flag(guess)}." if guess else ": --ordered LOW,...,HIGH.")
        )
    if twice := [name for name, count in Counter(order).items() if count > 1]:
        raise InputError(f"--ordered lists {some(twice)} twice. Give each class one place.")
    if lacking := [name for name in classes if name not in order]:
        strays = [name for name in order if name not in classes]
        raise InputError(
            f"--ordered lacks {some(lacking)}, which some rows have as their label"
            + (f", and lists {some(strays)}, which no row has." if strays else ".")
            + " List every class, or correct those rows."
        )
    _check_size(len(order))
    return order


def by_value(classes: Iterable[str]) -> list[str] | None:
    """Returns the classes in order, if they are all different numbers."""
    try:
        values = {name: float(name) for name in classes}
    except ValueError:
        return None
    are_distinct = len(set(filter(math.isfinite, values.values()))) == len(values)
    return sorted(values, key=values.__getitem__) if are_distinct else None


def widest_gap(numbers: Sequence[str]) -> tuple[str, str] | None:
    """Returns the two neighbours that lie farthest apart, unless all are about evenly spaced."""
    gaps = {(low, high): float(high) - float(low) for low, high in pairwise(numbers)}
    is_uneven = gaps and max(gaps.values()) > 1.5 * min(gaps.values())
    return max(gaps, key=gaps.__getitem__) if is_uneven else None


def likely_order(classes: Collection[str]) -> list[str] | None:
    """Returns the classes from the lowest to the highest, if they look like ratings."""
    plain = {re.sub(r"[\s_-]+", " ", name.casefold()): name for name in classes}
    if not LEAST_LIKELY <= len(classes) == len(plain):
        return None
    if numbers := by_value(classes):  # whole ones, or half stars
        values = list(map(float, numbers))
        are_small = all(abs(value) <= HIGHEST_RATING and 2 * value % 1 == 0 for value in values)
        return numbers if are_small else None
    ratings = {int(m[1]): name for key, name in plain.items() if (m := _RATING.fullmatch(key))}
    stars = {len(name): name for name in classes if re.fullmatch("[*★⭐]+", name)}
    words = (
        {place: plain[word] for place, word in enumerate(scale.split(",")) if word in plain}
        for scale in _SCALES
    )
    whole = next((found for found in (ratings, stars, *words) if len(found) == len(classes)), {})
    return [whole[place] for place in sorted(whole)] or None


def as_flag(order: Sequence[str]) -> str:
    """Spells the flag that gives this order, for a shell."""
    if by_value(order) == list(order):
        return "--ordered"
    csv.writer(line := io.StringIO(), lineterminator="").writerow(order)
    return f"--ordered {quote(line.getvalue())}"


def _check_size(places: int) -> None:
    if places > MOST_PLACES:
        raise InputError(
            f"--ordered is for up to {MOST_PLACES} classes, not {places:,}. Round the labels to "
            "fewer values."
        )
