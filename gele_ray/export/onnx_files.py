"""Makes the files of an export that needs only onnxruntime, tokenizers and numpy."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gele_ray.common.errors import InputError
from gele_ray.common.hardware import Hardware
from gele_ray.encoders.onnx_conversion import graph_inputs, standalone_tokenizer, write_graph
from gele_ray.features.featurizer import Features
from gele_ray.models.classifier import Classifier
from gele_ray.models.contract import HasOnnxGraph, Model
from gele_ray.task.calibration import Calibration
from gele_ray.task.decision import Decision
from gele_ray.task.tasks import LEAST_SCORE, MOST_SCORE, MultiLabel, Ordered

_SAMPLES = [
    "A short text.",
    "Another one, which is a good deal longer than the first: 12 words?",
    "é",
]
_LONG_SAMPLE_WORDS = 10_000
_TOLERANCE = 2e-3
_LEAST_LOGIT, _MOST_LOGIT = math.log(LEAST_SCORE), math.log(MOST_SCORE / (1 - MOST_SCORE))
_EDGE = 1e-6  # a threshold stays this far from 0 and 1


class _Scores(nn.Module):
    """Turns logits into scores as `Decision.confidences` does."""

    def __init__(
        self, logits: nn.Module, calibration: Calibration, shift: tuple[float, ...]
    ) -> None:
        super().__init__()
        self.logits, self.calibration = logits, calibration
        self.shift = nn.Buffer(torch.tensor(shift))
        self.biases = nn.Buffer(torch.tensor(calibration.biases, dtype=torch.float32))

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        logits: Tensor = self.logits(input_ids, attention_mask)
        logits = (logits + self.shift).log_softmax(dim=1)
        scaled = logits.clamp(min=_LEAST_LOGIT) / self.calibration.temperature
        return (scaled + self.biases).softmax(dim=1)


class _LabelScores(nn.Module):
    """The same for several labels. A score is above its label's `cuts` exactly where the score
    before calibration is above its threshold, however float32 rounds the two."""

    def __init__(
        self, logits: nn.Module, calibration: Calibration, thresholds: tuple[float, ...]
    ) -> None:
        super().__init__()
        self.logits, self.calibration = logits, calibration
        cuts = calibration.apply(np.array(thresholds), MultiLabel).clip(_EDGE, 1 - _EDGE)
        self.biases = nn.Buffer(torch.tensor(calibration.biases, dtype=torch.float32))
        self.cuts = nn.Buffer(torch.tensor(cuts, dtype=torch.float32))
        self.above_cuts = nn.Buffer(self.cuts.nextafter(torch.ones(())))
        exact = torch.tensor(thresholds, dtype=torch.float64)
        self.least_logits = nn.Buffer(exact.clamp(0, 1).logit().float())

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        logits: Tensor = self.logits(input_ids, attention_mask)
        scaled = logits.clamp(_LEAST_LOGIT, _MOST_LOGIT) / self.calibration.temperature
        scores = (scaled + self.biases).sigmoid()
        applies = logits > self.least_logits
        return torch.where(applies, scores.maximum(self.above_cuts), scores.minimum(self.cuts))


def write_onnx(
    home: Path, model: Model, classifier: Classifier, decision: Decision, classes: list[Any]
) -> None:
    """Writes model.onnx, tokenizer.json and labels.json, and checks them against the classifier.

    The weights of a large model go into model.onnx.data, as ONNX holds at most 2 GB in one file.
    """
    import onnxruntime

    assert isinstance(model, HasOnnxGraph)
    graph, calibration = model.onnx_graph(classifier), decision.calibration or Calibration()
    if not hasattr(graph.tokenizer, "backend_tokenizer"):
        raise InputError("This encoder's tokenizer has no tokenizer.json. Leave out --onnx.")
    tokenizer = standalone_tokenizer(graph.tokenizer, graph.max_length)
    tokenizer.save(str(home / "tokenizer.json"))

    def inputs(texts: list[str]) -> dict[str, Any]:
        return graph_inputs(tokenizer, [graph.prefix + text for text in texts])

    scores: nn.Module = _Scores(graph.module, calibration, decision.shift or (0.0,))
    # Times these, the probabilities are in the order in which the decision has the classes.
    biases = np.divide(decision.biases or (0.0,), calibration.temperature) - calibration.biases
    weights = np.exp(biases - biases.max()) * np.ones(len(classes))
    answering: dict[str, Any] = {"thresholds": None, "weights": weights.tolist()}
    if isinstance(task := decision.task, Ordered) and decision.thresholds:
        cuts, places = task.class_cuts(decision.thresholds).tolist(), task.places.tolist()
        answering |= {"cuts": cuts, "places": places, "temperature": calibration.temperature}
    elif not task.classes_compete:
        scores = _LabelScores(graph.module, calibration, decision.thresholds or ())
        answering = {"thresholds": scores.cuts.tolist()}
    write_graph(scores, inputs(_SAMPLES[:2]), "probabilities", home / "model.onnx")
    texts = [*_SAMPLES, "word " * (graph.max_length or _LONG_SAMPLE_WORDS) + _SAMPLES[1]]
    found = onnxruntime.InferenceSession(home / "model.onnx").run(None, inputs(texts))[0]
    features = Features.of(model.featurizer(), texts, Hardware(threads=0, bf16=False))
    expected = classifier.probabilities(features)
    if not np.allclose(found, decision.confidences(expected), atol=_TOLERANCE):
        raise InputError(
            "In ONNX this encoder gives other scores than in PyTorch. Leave out --onnx."
        )
    labels = {"classes": classes, **answering, "prefix": graph.prefix}
    (home / "labels.json").write_text(json.dumps(labels, indent=1), encoding="utf-8")
