"""Says what the short names of `compare`'s models stand for, such as LSVM or E5:layers."""

from gele_ray.common.units import listed
from gele_ray.results.stored import StudyResults

# By a model's family, and its name or else the ending of its name.
_MEANINGS = {
    ("linear_svm", "LSVM"): "a linear SVM on words",
    ("naive_bayes", "MNB"): "Naive Bayes on words",
    ("ngram_svm", "NGRAM"): "a linear model of word and character n-grams",
    ("embeddings", ""): "a linear model on a pretrained encoder",
    ("embeddings", ":layers"): "a kernel model on four of an encoder's layers",
    ("embeddings", ":int8"): "a kernel model on an encoder that is rounded to 8 bits",
    ("tuned_embeddings", ":top"): "an encoder with its top layers fine-tuned",
    ("fine_tuned", ":lora"): "an encoder fine-tuned through small adapters",
    ("fine_tuned", ":ft"): "a fully fine-tuned encoder",
    ("trees", "Columns"): "a model of decision trees on the columns alone",
}


def legend(results: StudyResults, dataset: str) -> list[str]:
    names: dict[str, list[str]] = {}
    for name in results.scored(dataset):
        about = results.index.models[name]
        ending = "".join(name.partition(":")[1:])
        meaning = _MEANINGS.get((about.family, name))
        if not meaning and (ending or about.settings.get("head", "linear") == "linear"):
            meaning = _MEANINGS.get((about.family, ending))
        if meaning and not (about.adapt or about.train_rows):
            names.setdefault(meaning, []).append(name)
    return [
        f"{listed(own)} {'is' if len(own) == 1 else 'are each'} {meaning}."
        for meaning, own in names.items()
    ]
