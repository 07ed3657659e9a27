"""Makes the files of an export that needs only onnxruntime, tokenizers and numpy."""

import json
import logging
import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gele_ray.common.errors import InputError
from gele_ray.common.hardware import CALLERS_CPU
from gele_ray.features.featurizer import Features
from gele_ray.models.capabilities import Graph, HasOnnxGraph
from gele_ray.models.classifier import Classifier
from gele_ray.models.contract import Model
from gele_ray.task.calibration import Calibration
from gele_ray.task.decision import Decision
from gele_ray.task.tasks import LEAST_SCORE, MOST_SCORE, MultiLabel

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
    tokenizer = _tokenizer(graph)
    tokenizer.save(str(home / "tokenizer.json"))

    def inputs(texts: list[str]) -> dict[str, Any]:
        batch = tokenizer.encode_batch([graph.prefix + text for text in texts])
        ids, mask = (
            [getattr(encoding, name) for encoding in batch] for name in ("ids", "attention_mask")
        )
        return {"input_ids": np.array(ids, np.int64), "attention_mask": np.array(mask, np.int64)}

    scores: nn.Module = _Scores(graph.module, calibration, decision.shift or (0.0,))
    # Times these, the probabilities are in the order of the scores before calibration.
    weights = np.exp(calibration.biases.min() - calibration.biases) * np.ones(len(classes))
    answering = {"thresholds": None, "weights": weights.tolist()}
    if classifier.task.fits_thresholds:
        scores = _LabelScores(graph.module, calibration, decision.thresholds or ())
        answering = {"thresholds": scores.cuts.tolist()}
    _export(scores.eval(), inputs(_SAMPLES[:2]), home / "model.onnx")
    texts = [*_SAMPLES, "word " * (graph.max_length or _LONG_SAMPLE_WORDS) + _SAMPLES[1]]
    found = onnxruntime.InferenceSession(home / "model.onnx").run(None, inputs(texts))[0]
    expected = classifier.probabilities(Features.of(model.featurizer(), texts, CALLERS_CPU))
    if not np.allclose(found, decision.confidences(expected), atol=_TOLERANCE):
        raise InputError(
            "In ONNX this encoder gives other scores than in PyTorch. Leave out --onnx."
        )
    labels = {"classes": classes, **answering, "prefix": graph.prefix}
    (home / "labels.json").write_text(json.dumps(labels, indent=1), encoding="utf-8")


def _tokenizer(graph: Graph) -> Any:
    """A copy of the model's tokenizer that cuts and pads by itself."""
    from tokenizers import Tokenizer

    if not hasattr(graph.tokenizer, "backend_tokenizer"):
        raise InputError("This encoder's tokenizer has no tokenizer.json. Leave out --onnx.")
    tokenizer, theirs = (
        Tokenizer.from_str(graph.tokenizer.backend_tokenizer.to_str()),
        graph.tokenizer,
    )
    tokenizer.no_truncation()
    if graph.max_length:
        tokenizer.enable_truncation(graph.max_length)
    padding = next(i for i in (theirs.pad_token_id, theirs.eos_token_id, 0) if i is not None)
    tokenizer.enable_padding(pad_id=padding, pad_token=tokenizer.id_to_token(padding))
    return tokenizer


def _export(module: nn.Module, sample: dict[str, Any], path: Path) -> None:
    shape = {0: "texts", 1: "tokens"}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                module,
                tuple(map(torch.from_numpy, sample.values())),
                input_names=list(sample),
                output_names=["probabilities"],
                dynamic_shapes=(shape, shape),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().partition("\n")[0]
        raise InputError(f"torch cannot write this encoder as ONNX: {reason}") from None
    assert program
    for node in program.model.graph.all_nodes():  # they hold stack traces with this machine's paths
        node.metadata_props.clear()
    program.save(path)
