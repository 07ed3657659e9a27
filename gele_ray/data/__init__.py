"""The datasets that a study can name."""

from typing import TYPE_CHECKING

from gele_ray.lazy import exports

if TYPE_CHECKING:
    from gele_ray.data.catalogue import benchmark
    from gele_ray.data.synthetic import distant_cue

__all__ = ["benchmark", "distant_cue"]
__getattr__ = exports(__name__, {"benchmark": "catalogue", "distant_cue": "synthetic"})
