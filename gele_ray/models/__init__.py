"""The classifiers that a study can compare."""

from typing import TYPE_CHECKING

from gele_ray.lazy import exports

if TYPE_CHECKING:
    from gele_ray.models.contextual.settings import Elmo, Transformer, contextual_grid
    from gele_ray.models.gele.settings import Gele, gele_grid
    from gele_ray.models.linear import LinearSvm, NaiveBayes

__all__ = ["Elmo", "Gele", "LinearSvm", "NaiveBayes", "Transformer", "contextual_grid", "gele_grid"]
__getattr__ = exports(
    __name__,
    {
        "Elmo": "contextual.settings",
        "Gele": "gele.settings",
        "LinearSvm": "linear",
        "NaiveBayes": "linear",
        "Transformer": "contextual.settings",
        "contextual_grid": "contextual.settings",
        "gele_grid": "gele.settings",
    },
)
