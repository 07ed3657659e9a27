"""What a user's module returns: its logits, and any loss of its own."""

from typing import Any

from torch import Tensor

from gele_ray.common.errors import InputError
from gele_ray.encoders.modules import logits_and_loss
from gele_ray.models.torch_learner import TorchClassifier


def checked_output(output: Any, shape: tuple[int, int], title: str) -> tuple[Tensor, Any]:
    logits, loss = logits_and_loss(output)
    if getattr(logits, "shape", None) != shape:
        raise InputError(
            f"{title}.forward must return logits of shape {shape}, (texts, classes), "
            f"not {getattr(logits, 'shape', type(logits).__name__)}."
        )
    # A second matrix, such as the texts' vectors, must not be taken for a loss.
    found = getattr(loss, "shape", () if isinstance(loss, int | float | None) else None)
    if found not in ((), (1,), shape[:1]):
        raise InputError(
            f"Beside its logits, {title}.forward may return only a loss, one number or one for "
            f"each text, not {found or type(loss).__name__}."
        )
    return logits, loss


class ReadsOutputs(TorchClassifier):
    """A classifier that adds its module's own loss to that of the logits."""

    title: str
    own_loss: Any = 0  # summed over the texts since the last `loss_of`
    has_own_loss = False

    def read(self, output: Any, texts: int) -> Tensor:
        logits, loss = checked_output(output, (texts, self.task.classes), self.title)
        if self.network.training and loss is not None:
            mean = loss.float().mean() if isinstance(loss, Tensor) else loss
            self.own_loss, self.has_own_loss = self.own_loss + mean * texts, True
        return logits

    def loss_of(self, logits: Tensor, labels: Tensor, reduction: str = "sum") -> Tensor:
        loss = super().loss_of(logits, labels, reduction)
        if self.has_own_loss:
            loss = loss + self.own_loss / (1 if reduction == "sum" else len(labels))
        self.own_loss = 0
        return loss
