"""The two usual shapes of an ablation, each as a study's `models`."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from gele_ray.common.errors import InputError
from gele_ray.models.contract import Model
from gele_ray.models.design import Design
from gele_ray.models.source.code import Code
from gele_ray.study.row import LOOP_ADVICE, Row


def grid(base: Model, **levels: Sequence[Any]) -> dict[str, Model | Row]:
    """Every combination of these settings' values; the first of each is the reference.

    Combinations that would be the same model, as two modes without an Encoder1, appear once.
    A `Row`'s `preprocess` and `train_rows` count as settings.
    """
    for name, values in levels.items():
        if not isinstance(values, list | tuple | range) or not values:
            raise InputError(f"grid needs a list of values for {name}, not {values!r}.")
    rows: dict[str, Model | Row] = {}
    base = base.but(from_design=Design(tuple(levels)))
    of_the_data = {"preprocess", "train_rows"} - base.settings().keys()
    for values in product(*(_told_apart(name, values) for name, values in levels.items())):
        changes = dict(zip(levels, values, strict=True))
        data = {name: changes.pop(name) for name in of_the_data & changes.keys()}
        if "preprocess" in data:
            changes["preprocess_code"] = data["preprocess"]
        row = Row(model := base.but(**changes), train_rows=data.get("train_rows"))
        settings, unused = {**row.data_settings(), **model.settings()}, model.unused_settings()
        # No commas, as --models separates names with them.
        words = (f"{name}={settings[name]}" for name in levels if name not in unused)
        rows.setdefault(
            " ".join(words).replace(", ", "-") or "base", row if row.train_rows else model
        )
    return rows


def _told_apart(name: str, values: Sequence[Any]) -> list[Any]:
    """Returns the values with each function or class as code. Those of one name get numbers."""
    codes = {
        place: Code.of(value, getattr(value, "revision", None))
        for place, value in enumerate(values)
        if callable(value)
    }
    if len({code.key() for code in codes.values()}) < len({id(values[place]) for place in codes}):
        raise InputError(f"Two values of {name} do the same. {LOOP_ADVICE}")
    titles = [code.title for code in codes.values()]
    for number, (place, code) in enumerate(codes.items(), start=1):
        if titles.count(code.title) > 1:
            codes[place] = replace(code, title=f"{code.title}{number}")
    return [codes.get(place, value) for place, value in enumerate(values)]


def leave_one_out(full: Model, **without: Any) -> dict[str, Model]:
    """`full`, and for each setting a row in which it alone has the value that turns it off."""
    full = full.but(from_design=Design(tuple(without)))
    rows = {"full": full}
    for name, value in without.items():
        rows[f"without {name}"] = model = full.but(**{name: value})
        if model == full or name in full.unused_settings():
            raise InputError(f"Setting {name} to {value!r} leaves nothing out of the full model.")
    return rows
