"""A head with its encoder, or with the encoder's cached output."""

from collections.abc import Iterator
from typing import Any

from torch import Tensor, nn

from gele_ray.common.hardware import Hardware
from gele_ray.features.featurizer import Features
from gele_ray.models.contextual.encoder import pass_tokens
from gele_ray.models.contextual.heads import Head
from gele_ray.models.contextual.inputs import Cached, Gathered, Inputs, Live
from gele_ray.models.contextual.memory import PieceLimits
from gele_ray.models.contextual.settings import Contextual
from gele_ray.models.devices import upload
from gele_ray.models.torch_learner import PieceClassifier, PieceLogits, Rows
from gele_ray.task.tasks import Task

GATHER_UP_TO_BYTES = 512 << 20  # more stays in the mapped files, which a node's workers share


class ContextualClassifier(PieceClassifier):
    scoring_rows = 128

    def __init__(self, model: Contextual, task: Task, seed: int | None, hardware: Hardware) -> None:
        super().__init__(task, seed, hardware)
        self.model, self.precision = model, model.precision
        self.head = Head(model, model.spec().shape(), task.classes)
        self.encoder = model.spec().load() if model.fine_tune else None
        parts: dict[str, nn.Module] = {"head": self.head}
        if self.encoder is not None:
            parts["encoder"] = self.encoder
        self.network = nn.ModuleDict(parts).to(self.place)

    def _inputs(self, features: Features, limits: PieceLimits | None = None) -> Inputs:
        if self.encoder is not None:
            return Live(features, self.encoder, limits or PieceLimits(pass_tokens(self.place)))
        shape, means = self.model.spec().shape(), not self.head.recurrent
        if means and 4 * len(features) * shape.layers * shape.width <= GATHER_UP_TO_BYTES:
            return Gathered(features, shape, self.place)
        return Cached(features, "pooled" if means else "states", shape)

    def logits_of(self, features: Features, limits: PieceLimits | None = None) -> PieceLogits:
        inputs = self._inputs(features, limits)

        def logits(rows: Rows) -> Iterator[tuple[Rows, Tensor]]:
            pieces = inputs.pieces(rows)
            while True:
                with self.autocast():  # a live encoder runs as its piece is taken
                    if (piece := next(pieces, None)) is None:
                        return
                    places, states, lengths = piece
                    found = self.head(upload(states, self.place), lengths)
                yield rows[places], found

        return logits

    def details(self) -> dict[str, Any]:
        assert self.model.pinned
        files = [self.model.pinned.folder / name for name in self.model.pinned.names]
        return {
            **super().details(),
            "head_bytes": sum(parameter.nbytes for parameter in self.head.parameters()),
            "encoder_bytes": sum(path.stat().st_size for path in files),
        }
