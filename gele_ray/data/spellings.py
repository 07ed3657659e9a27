"""Makes one class of the spellings of a label, such as `Positive`, `positive` and `POSITIVE`."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from gele_ray.task.labels import LIST_TYPE, is_list


def folded(label: str) -> str:
    """Returns the label without its case, spacing, Unicode form, invisible marks and full stop."""
    plain = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", label).casefold())
    visible = "".join(c for c in plain if unicodedata.category(c) != "Cf")
    return re.sub(r"(?<=\w)\.$", "", " ".join(visible.split()))


def wording(text: str) -> str:
    """Returns a text's letters and digits, which survive an editor's changes to its punctuation."""
    return re.sub(r"\W", "", unicodedata.normalize("NFKC", text).casefold()) or text


def label_key(label: str) -> str:
    """Returns a text that is equal for all spellings of a label. pandas spells 1 as `1.0`."""
    return re.sub(r"^(-?\d+)\.0$", r"\1", folded(label))


def respellings(
    *counts: Mapping[str, int], key: Callable[[str], str] = label_key
) -> dict[str, str]:
    """Maps each other spelling to its class's name, which is the commonest spelling in the first
    of `counts` that has the class."""
    names: dict[str, str] = {}
    found = {}
    for counted in counts:
        for label, _ in sorted(counted.items(), key=lambda item: (-item[1], item[0])):
            if (name := names.setdefault(key(label), label)) != label:
                found[label] = name
    return found


def class_finder(classes: Iterable[str]) -> Callable[[str], str | None]:
    """Returns a function that names the class which a text spells, if there is just one."""
    exact = set(classes)
    keys = Counter(map(label_key, exact))
    by_key = {label_key(name): name for name in exact if keys[label_key(name)] == 1}
    return lambda text: text if text in exact else by_key.get(label_key(text))


def respelt(rows: pa.Table, names: Mapping[str, str]) -> pa.Table:
    """Returns the rows with `names` in place of their labels' other spellings."""
    labels = rows["label"]
    if is_list(labels):
        lists = [sorted({names.get(label, label) for label in row}) for row in labels.to_pylist()]
        column = pa.array(lists, LIST_TYPE)
    else:
        places = pc.index_in(labels, pa.array(list(names), pa.string()))
        column = pc.coalesce(pa.array(list(names.values()), pa.string()).take(places), labels)
    return rows.set_column(rows.column_names.index("label"), "label", column)


def normalised_label(label: str) -> float | str:
    """Returns a value that is equal for labels that look alike, such as `1`, `01` and `true`."""
    try:
        return float({"true": "1", "false": "0"}.get(label.lower(), label))
    except ValueError:
        return folded(label)


def look_alikes(labels: Iterable[str]) -> list[list[str]]:
    """Returns each set of labels that look alike, in alphabetical order."""
    by_value: dict[float | str, list[str]] = {}
    for label in sorted(labels):
        by_value.setdefault(normalised_label(label), []).append(label)
    return [alike for alike in by_value.values() if len(alike) > 1]
