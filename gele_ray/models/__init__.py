"""The classifiers that a study can compare."""

from typing import TYPE_CHECKING

from gele_ray.lazy import exports

if TYPE_CHECKING:
    from gele_ray.models.contextual.settings import Elmo, Transformer, contextual_grid
    from gele_ray.models.gele.settings import Gele, gele_grid
    from gele_ray.models.linear import LinearSvm, NaiveBayes
    from gele_ray.models.own.settings import from_sklearn, from_torch

__all__ = [
    "Elmo",
    "Gele",
    "LinearSvm",
    "NaiveBayes",
    "Transformer",
    "contextual_grid",
    "from_sklearn",
    "from_torch",
    "gele_grid",
]
__getattr__ = exports(
    __name__,
    {
        "Elmo": "contextual.settings",
        "Gele": "gele.settings",
        "LinearSvm": "linear",
        "NaiveBayes": "linear",
        "Transformer": "contextual.settings",
        "contextual_grid": "contextual.settings",
        "from_sklearn": "own.settings",
        "from_torch": "own.settings",
        "gele_grid": "gele.settings",
    },
)
