"""The paper's 16 models, by name."""

from itertools import product

from gele_ray.models import Gele

_GRID = product(("cnn", "drnn"), (None, "cnn", "rnn", "attention"), ("same", "attend"))
_MODELS = [Gele(encoder1=first, encoder2=second, mode=mode) for second, first, mode in _GRID]
_MODELS += [Gele(encoder1=first, mode="concat") for first in ("cnn", "rnn")]
VARIANTS = {model.name: model for model in _MODELS}
