"""The paper's 16 models, by name."""

from gele_ray.models import Gele, gele_grid

_CONCAT = [Gele(encoder1=first, mode="concat") for first in ("cnn", "rnn")]
VARIANTS = {**gele_grid(), **{model.name: model for model in _CONCAT}}
