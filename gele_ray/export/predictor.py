"""Predicts and explains with a trained model."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gele_ray.common.hardware import CALLERS_CPU, Hardware, callers_hardware
from gele_ray.common.terminal import say
from gele_ray.data.readers.text_columns import texts_of
from gele_ray.export.explanation import Explanation, omissions
from gele_ray.export.familiarity import Familiarity
from gele_ray.features.tokenizers import split_words
from gele_ray.inference.export import FAMILIARITY, Export
from gele_ray.inference.scorers import CHUNK_ROWS, Scorer
from gele_ray.models.classifier import Attribution
from gele_ray.task.decision import Decision
from gele_ray.task.inputs import ONE_TEXT, Inputs
from gele_ray.task.labels import LabelType, label_values
from gele_ray.task.tasks import Scores, Targets

OMISSION = "leaving out one word at a time"


class Answer(NamedTuple):
    """All are None for a row without a text."""

    predicted: Any = None  # a label, or a list of labels; None where the model abstains
    confidence: Any = None
    unfamiliar: float | None = None


def added_columns(decision: Decision, classes: Sequence[Any]) -> pa.Schema:
    """The fields of an `Answer` that a model with this decision and these classes gives."""
    columns = {"predicted": pa.array(classes).type, "confidence": pa.float64()}
    columns = {name: decision.task.answer_type(kind, pa.list_) for name, kind in columns.items()}
    return pa.schema(columns | ({"unfamiliar": pa.float64()} if decision.may_abstain else {}))


class Predictor:
    """A trained classifier. `classes` gives the order of the columns of `probabilities`. They have
    the type that the study's labels had, and `class_names` spells them as its file did.

    Its methods take a list of texts; or a data frame or a list of dicts, of which they read the
    study's `text_columns`. A model of pairs, or with columns, needs all of its `inputs`: in a
    frame, in dicts, or in tuples in the order of `inputs.names`.
    """

    def __init__(
        self,
        scorer: Scorer,
        classes: list[str],
        decision: Decision,
        text_columns: Iterable[str] = (),
        familiarity: Familiarity | None = None,
        label_type: LabelType = "text",
        inputs: Inputs = ONE_TEXT,
    ) -> None:
        self.class_names, self.classes = classes, label_values(classes, label_type)
        self.text_columns, self.inputs = list(text_columns), inputs
        self.multi_label = not decision.task.classes_compete
        self.calibrated = decision.calibration is not None
        self.abstains = decision.may_abstain
        self._decision, self._scorer, self._familiarity = decision, scorer, familiarity

    @classmethod
    def of(cls, export: Export, hardware: Hardware = CALLERS_CPU) -> Self:
        arrays = export.arrays(FAMILIARITY)
        about = export.class_names, export.decision, export.text_columns
        familiarity = Familiarity(arrays) if arrays else None
        label_type = export.about["label_type"]
        return cls(export.scorer(hardware), *about, familiarity, label_type, export.inputs)

    def probabilities(self, texts: Iterable[Any]) -> Scores:
        """Returns the class scores, (texts, classes), which are probabilities if the model is
        `calibrated`. A missing text counts as an empty one."""
        parts = [
            self._decision.confidences(self._scorer.scores(chunk)) for chunk in self._chunks(texts)
        ]
        return np.concatenate([np.empty((0, len(self.classes)), dtype=np.float32), *parts])

    predict_proba = probabilities  # as scikit-learn calls it

    @property
    def classes_(self) -> NDArray[Any]:
        return np.array(self.classes)

    def answer_numbers(self, texts: Iterable[Any]) -> Targets:
        """Returns each text's answer as a place in `classes`, or from a multi-label model as marks,
        (texts, classes). A missing text counts as an empty one, and the model never abstains."""
        scores = map(self._scorer.scores, self._chunks(texts))
        none = np.empty((0, len(self.classes)), dtype=np.float32)
        return np.concatenate(list(map(self._decision.answers, chain([none], scores))))

    def predict(self, texts: Iterable[Any]) -> list[Any]:
        """Returns each text's label, or from a multi-label model its list of labels. Where there
        is no text, or the model `abstains`, it is None."""
        return [label for label, _ in self.predict_with_confidence(texts)]

    def predict_with_confidence(self, texts: Iterable[Any]) -> list[tuple[Any, Any]]:
        """Returns each text's label and the probability that it is right; from a multi-label
        model, a list of each. The probability is None unless the model is `calibrated`."""
        return [answer[:2] for answer in self.answers(texts)]

    def answers(self, texts: Iterable[Any]) -> list[Answer]:
        """Returns each text's `predicted` and `confidence` and, from a model that `abstains`, how
        `unfamiliar` it is: from 0, for the most usual of texts, to 1."""
        return list(self.stream(texts))

    def stream(self, texts: Iterable[Any]) -> Iterator[Answer]:
        """Yields what `answers` returns, and holds only a few hundred texts at a time."""
        for chunk in self._chunks(texts):
            found = iter(self._answers([text for text in chunk if text]))
            yield from (next(found) if text else Answer() for text in chunk)

    def explain(self, text: str) -> Explanation:
        """Marks the phrases that speak for the predicted class, or for each predicted label."""
        ((text,),) = self._chunks([text])
        if not text:
            return Explanation.of(None, None, Attribution(OMISSION, [], {}, None))
        scores = self._scorer.scores([text])
        if self._decision.abstains(scores)[0]:
            say(
                "The model is unsure, and would leave this text unanswered. This is its best guess."
            )
        labels = (
            np.arange(len(self.classes))[self._decision.answers(scores)[0]].reshape(-1).tolist()
        )
        if not labels:
            return Explanation.of(None, None, Attribution(OMISSION, split_words(text), {}, None))
        labels.sort(key=lambda label: -scores[0, label])
        reasons = {}
        # A model's own account is of its highest score, which a high threshold may rule out.
        if scores.argmax() in labels and (account := self._scorer.attribution(text)):
            reasons[int(scores.argmax())] = account
        reasons |= self._by_omission(text, [label for label in labels if label not in reasons])
        (shown,) = self._decision.confidences(scores).tolist()
        first, *others = (
            Explanation.of(self.classes[n], shown[n] if self.calibrated else None, reasons[n])
            for n in labels
        )
        return replace(first, others=others)

    def _chunks(self, given: Iterable[Any]) -> Iterator[list[str]]:
        texts = texts_of(given, self.text_columns, self.class_names, self.inputs)
        while chunk := list(islice(texts, CHUNK_ROWS)):
            yield chunk

    def _answers(self, texts: list[str]) -> list[Answer]:
        if not texts:
            return []
        scores = self._scorer.scores_of(features := self._scorer.features(texts))
        predicted = self._decision.answers(scores)
        values = np.array(self.classes, dtype=object)
        labels = [np.array(values[places], dtype=object).tolist() for places in predicted]
        confidence = unfamiliar = [None for _ in texts]
        if self.calibrated:
            shown = self._decision.confidences(scores).astype(np.float64).round(6)
            confidence = [
                row[places].tolist() for row, places in zip(shown, predicted, strict=True)
            ]
        if self._familiarity:
            signs = self._scorer.vectors_of(features), self._decision.certainty(scores)
            unfamiliar = self._familiarity.unfamiliar(texts, *signs).round(6).tolist()
        answers = map(Answer, labels, confidence, unfamiliar)
        return [
            Answer(unfamiliar=answer.unfamiliar) if abstains else answer
            for answer, abstains in zip(answers, self._decision.abstains(scores), strict=True)
        ]

    def _by_omission(self, text: str, labels: list[int]) -> dict[int, Attribution]:
        if not labels:
            return {}
        words, whole, without = omissions(text, self.inputs)
        scores, found = self._scorer.scores([whole, *without.values()]), {}
        if (of_trees := self._scorer.without_each_column(whole)) is not None:
            scores[-len(of_trees) :] = of_trees
        for label in labels:
            odds = self._decision.task.log_odds(scores, label)
            if calibration := self._decision.calibration:
                odds /= calibration.temperature
            spans = {(i, i + 1): float(odds[0] - odds[n]) for n, i in enumerate(without, 1)}
            found[label] = Attribution(OMISSION, words, spans, None)
        return found


def load_model(
    folder: str | os.PathLike[str], *, trust_code: bool = False, gpu: bool = False
) -> Predictor:
    """Opens what `gele-ray export` wrote. A model with Python source needs `trust_code`. With
    `gpu`, its networks run on the first card."""
    return Predictor.of(Export.open(folder, trust_code), callers_hardware(gpu))
