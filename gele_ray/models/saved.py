"""A model's settings and source as JSON, from which it can be built without its study file."""

from dataclasses import fields
from pathlib import Path
from typing import Any

from gele_ray.common.errors import InputError
from gele_ray.features.pretrained import Pinned, content_key
from gele_ray.models.contract import FAMILIES, Model
from gele_ray.models.source.code import Code


def export_obstacle(model: Model) -> str | None:
    """Says why the user's code in the model cannot be saved, if it cannot."""
    of_codes = (code.export_obstacle() for code in model.codes().values())
    return next(filter(None, (model.restore_obstacle(), *of_codes)), None)


def to_json(model: Model) -> dict[str, Any]:
    if obstacle := export_obstacle(model):
        raise InputError(obstacle)
    values = {item.name: getattr(model, item.name) for item in fields(model)}
    del values["from_design"]
    if not model.input_fields:
        del values["input_fields"]
    pinned, codes = values.pop("pinned"), model.codes()
    return {
        "family": model.family,
        "revision": model.revision,
        "settings": {name: value for name, value in values.items() if name not in codes},
        "code": {
            name: {"title": code.title, "files": code.files, "revision": code.revision}
            for name, code in codes.items()
        },
        "pretrained": pinned
        and {"key": pinned.key, "names": pinned.names, "origin": pinned.origin},
    }


def from_json(saved: dict[str, Any], pretrained_home: str | None = None) -> Model:
    if saved["family"] not in FAMILIES:
        raise InputError(f"This gele-ray cannot build a model of the family {saved['family']!r}.")
    pinned = None
    if about := saved["pretrained"]:
        pinned = Pinned(about["key"], tuple(about["names"]), about["origin"], pretrained_home)
    codes: dict[str, Any] = {setting: Code(**code) for setting, code in saved["code"].items()}
    return FAMILIES[saved["family"]](**saved["settings"], **codes, pinned=pinned)


def with_its_files(model: Model, data: Path | None) -> Model:
    """Returns a stored run's model with the very pretrained files that it was trained with, in the
    cache. Lost ones come from where they came before."""
    if model.pinned is None or model.pinned.is_intact:
        return model
    source = model.source()
    assert source
    for download in source.downloads(data):
        download.fetch()
    if content_key(source.files(data)) != model.pinned.key:
        raise InputError(
            f"The files of {model.pinned.origin} have changed since this run was trained."
        )
    return model.located(data)
