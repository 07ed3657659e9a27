"""Finds the rates of dropout in a model's config, among all else that it can drop."""

import re
from collections.abc import Iterator
from functools import cache, reduce
from typing import Any

from gele_ray.features.pretrained import Pinned

_DROPOUT = re.compile("dropout|pdrop")
_SKIPS_WHOLE_PARTS = re.compile("layer_?drop|token_drop")

Place = tuple[str, ...]  # of a rate: the names of any inner configs, and then its own


def set_dropout(config: Any, rate: float) -> None:
    for place, _ in list(_rates(config)):
        if _is_dropout(place):  # not by setattr, with which MPT's config takes only whole numbers
            vars(reduce(getattr, place[:-1], config))[place[-1]] = rate


def was_set_otherwise(pinned: Pinned, rate: float) -> bool:
    """Whether this rate once gave another network, so that its runs need other ids.

    It went to every float with "drop" in its name, LayerDrop too. It missed a rate that is written
    as a whole number, and those of inner configs.
    """
    return any(
        _is_dropout(place) != (len(place) == 1 and isinstance(published, float))
        for place, published in _published_rates(pinned).items()
        if published != rate
    )


@cache
def _published_rates(pinned: Pinned) -> dict[Place, float]:
    from gele_ray.models.hub.loading import load_config

    return dict(_rates(load_config(pinned.folder)))


def _rates(config: Any, within: Place = ()) -> Iterator[tuple[Place, float]]:
    for name, value in config.to_dict().items():
        if "drop" in name and type(value) in (int, float):
            yield (*within, name), value
        elif name in config.sub_configs and value is not None:
            yield from _rates(getattr(config, name), (*within, name))


def _is_dropout(place: Place) -> bool:
    return bool(_DROPOUT.search(place[-1])) and not _SKIPS_WHOLE_PARTS.search(place[-1])
