"""The classifiers that a study can compare."""

from typing import TYPE_CHECKING

from gele_ray.lazy import exports

if TYPE_CHECKING:
    from gele_ray.models.gele.settings import Gele

__all__ = ["Gele"]
__getattr__ = exports(__name__, {"Gele": "gele.settings"})
