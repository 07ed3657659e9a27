"""Finds the very pretrained files that a stored run was trained with."""

from pathlib import Path

from gele_ray.common.errors import InputError
from gele_ray.features.pretrained import content_key
from gele_ray.models.contract import Model


def with_its_files(model: Model, data: Path | None) -> Model:
    """Returns the model with its files in the cache. Lost ones come from where they came before."""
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
