"""The classifiers that a study can compare. Importing a family here registers it."""

from gele_ray.models.blend import Blend
from gele_ray.models.contextual.settings import Elmo, Transformer, contextual_grid
from gele_ray.models.custom.settings import from_sklearn, from_torch
from gele_ray.models.derived import Exported, Predictions
from gele_ray.models.embeddings.settings import Embeddings, SetFit, ZeroShot
from gele_ray.models.fine_tuned.settings import FineTuned
from gele_ray.models.gele.settings import Gele, gele_grid
from gele_ray.models.linear.naive_bayes import NaiveBayes
from gele_ray.models.linear.ngram_svm import NgramSvm
from gele_ray.models.linear.word_svm import LinearSvm

__all__ = [
    "Blend",
    "Elmo",
    "Embeddings",
    "Exported",
    "FineTuned",
    "Gele",
    "LinearSvm",
    "NaiveBayes",
    "NgramSvm",
    "Predictions",
    "SetFit",
    "Transformer",
    "ZeroShot",
    "contextual_grid",
    "from_sklearn",
    "from_torch",
    "gele_grid",
]
