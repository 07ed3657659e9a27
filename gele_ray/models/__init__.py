"""The classifiers that a study can compare. Importing a family here registers it."""

from gele_ray.models.blend import Blend
from gele_ray.models.contextual.model import Elmo, Transformer, contextual_grid
from gele_ray.models.custom.model import from_sklearn, from_torch
from gele_ray.models.derived import Exported, Predictions
from gele_ray.models.embeddings.model import Embeddings, SetFit, TunedEmbeddings, ZeroShot
from gele_ray.models.fine_tuned.model import FineTuned
from gele_ray.models.function.model import from_function
from gele_ray.models.gele.model import Gele, gele_grid
from gele_ray.models.linear.bag_of_words import LinearSvm, NaiveBayes
from gele_ray.models.linear.ngram_svm import NgramSvm
from gele_ray.models.trees.model import Stack, Trees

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
    "Stack",
    "Transformer",
    "Trees",
    "TunedEmbeddings",
    "ZeroShot",
    "contextual_grid",
    "from_function",
    "from_sklearn",
    "from_torch",
    "gele_grid",
]
