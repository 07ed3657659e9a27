"""Takes a training step with a user's loss, optimiser and schedule, or else with the family's."""

import json
import warnings
from abc import abstractmethod
from functools import cached_property, partial
from typing import Any, SupportsFloat

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import ReduceLROnPlateau

from gele_ray.common.errors import InputError
from gele_ray.models.classifier import Arrays
from gele_ray.models.own_training.model import Functions
from gele_ray.models.torch_learner import AdamLearner, to_arrays
from gele_ray.models.training_set import shuffled_batches


class OwnLearner(AdamLearner):
    """A learner that counts its steps, so that a schedule goes on from a checkpoint."""

    def prepare(self, own: Functions, lr: float, rows: int, batch_size: int, epochs: int) -> None:
        self.own, self.steps = own, 0
        self.all_steps = epochs * len(shuffled_batches(rows, batch_size, seed=0, epoch=1))
        if own.optimizer:
            self.optimiser = self._own_optimiser(own.optimizer, lr)
        else:
            self.use_usual_optimiser()
        self.peak_rates = [group["lr"] for group in self.optimiser.param_groups]
        if own.loss and isinstance(own.loss.func, nn.Module):
            own.loss.func.to(self.place)
        weights = self.task.class_weights
        self.class_weights = torch.tensor(weights, device=self.place) if weights else None

    @abstractmethod
    def use_usual_optimiser(self) -> None: ...

    def usual_rate(self, peak: float) -> float:
        """The learning rate of the next step, for a group of parameters."""
        return peak

    def plan_for(self, steps: int) -> None:
        self.all_steps = steps

    def loss_of(self, logits: Tensor, labels: Tensor, reduction: str = "sum") -> Tensor:
        if self.own.loss is None:
            return super().loss_of(logits, labels, reduction)
        labels = labels if self.task.classes_compete else labels.to(logits.dtype)
        weights = {"class_weight": self.class_weights} if self.own.loss_takes_weights else {}
        loss = self.own.loss(logits, labels, **weights)
        if not isinstance(loss, Tensor) or not loss.requires_grad:
            raise InputError(
                "The loss must return a tensor that torch has computed from the logits, so that "
                f"it has a gradient, not {loss!r:.60}."
            )
        return loss.mean() * (len(labels) if reduction == "sum" else 1)

    def finish_step(self, loss: Tensor) -> SupportsFloat:
        scheduler = self._scheduler  # making it sets the first step's rates
        if scheduler is None:
            for group, peak in zip(self.optimiser.param_groups, self.peak_rates, strict=True):
                group["lr"] = self.usual_rate(peak)
        found = super().finish_step(loss)
        if self.own.optimizer:  # which may leave some parameters out
            self.network.zero_grad()
        if scheduler is not None:
            scheduler.step()
        self.steps += 1
        return found

    def progress(self) -> Arrays:
        state = _as_arrays(self.optimiser) if self.own.optimizer else super().progress()
        return {**state, "steps": np.array(self.steps)}

    def load_progress(self, progress: Arrays) -> None:
        progress = dict(progress)
        self.steps = int(progress.pop("steps", 0))
        # A scheduler's state may hold functions, so it is not stored but stepped again.
        with warnings.catch_warnings(action="ignore"):
            for _ in range(self.steps if self._scheduler else 0):
                self._scheduler.step()
        if self.own.optimizer:
            self.optimiser.load_state_dict(_from_arrays(progress))
        else:
            super().load_progress(progress)

    def _own_optimiser(self, make: partial[Any], lr: float) -> Optimizer:
        is_class = isinstance(make.func, type) and issubclass(make.func, Optimizer)
        made = make(list(self.trained().values()) if is_class else self.network, lr)
        if not isinstance(made, Optimizer):
            raise InputError(
                f"The optimizer must return a torch.optim.Optimizer, not {made!r:.60}."
            )
        return made

    @cached_property
    def _scheduler(self) -> Any:
        """It is made late, as `plan_for` may yet change the number of steps."""
        if self.own.schedule is None:
            return None
        made = self.own.schedule(self.optimiser, self.all_steps)
        if not hasattr(made, "step") or isinstance(made, ReduceLROnPlateau | Optimizer):
            raise InputError(
                "The schedule must return a scheduler that needs only `step()` after each batch, "
                f"such as LambdaLR, not {type(made).__name__}."
            )
        return made


def _as_arrays(optimiser: Optimizer) -> Arrays:
    """Any optimiser's state: its tensors by number, and the rest as JSON."""
    tensors: dict[str, Tensor] = {}

    def numbered(value: Any) -> Any:
        if not isinstance(value, Tensor):
            return value.item()  # numpy's scalars
        tensors[name := str(len(tensors))] = value
        return {"tensor": name}

    rest = json.dumps(optimiser.state_dict(), default=numbered).encode()
    return {**to_arrays(tensors), "rest": np.frombuffer(rest, np.uint8)}


def _from_arrays(arrays: Arrays) -> Any:
    def restored(item: dict[str, Any]) -> Any:
        if item.keys() == {"tensor"}:
            return torch.tensor(arrays[item["tensor"]])
        return {int(key) if key.isdigit() else key: value for key, value in item.items()}

    return json.loads(arrays["rest"].tobytes(), object_hook=restored)
