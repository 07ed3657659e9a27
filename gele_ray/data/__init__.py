"""The datasets that a study can name."""

from gele_ray.data.catalogue import benchmark
from gele_ray.data.labelled import hugging_face, labelled_texts
from gele_ray.data.synthetic import distant_cue

__all__ = ["benchmark", "distant_cue", "hugging_face", "labelled_texts"]
