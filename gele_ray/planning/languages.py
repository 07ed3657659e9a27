"""What a plan says about a dataset's language, and about the encoders that were made for it."""

from collections.abc import Mapping

from gele_ray.data.corpus import Corpus
from gele_ray.features.languages import Languages
from gele_ray.models.contract import Model
from gele_ray.models.known_encoders import ENGLISH_ONLY, MULTILINGUAL, MULTILINGUAL_MINILM


def language_lines(corpora: Mapping[str, Corpus], rows: Mapping[str, Model]) -> list[str]:
    """A line for each dataset, if some row has an encoder whose languages are known."""
    encoders = {name: model.settings().get("encoder") for name, model in rows.items()}
    english = ", ".join(name for name, used in encoders.items() if used in ENGLISH_ONLY)
    multilingual = ", ".join(name for name, used in encoders.items() if used in MULTILINGUAL)
    if not english and not multilingual:
        return []
    lines = []
    for dataset, corpus in corpora.items():
        languages = Languages.of(corpus)
        line = f"Language of {dataset}: {languages}."
        if languages.has_foreign and english:
            line += f" Trained on English alone: {english}."
        if languages.has_foreign and multilingual:
            line += f" Multilingual: {multilingual}."
        elif languages.has_foreign:
            line += f" For other languages, use the encoder {MULTILINGUAL_MINILM}."
        lines.append(line)
    return lines
