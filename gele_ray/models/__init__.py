"""The classifiers that a study can compare."""

from typing import TYPE_CHECKING

from gele_ray.lazy import exports

if TYPE_CHECKING:
    from gele_ray.models.gele.settings import Gele, gele_grid

__all__ = ["Gele", "gele_grid"]
__getattr__ = exports(__name__, {"Gele": "gele.settings", "gele_grid": "gele.settings"})
