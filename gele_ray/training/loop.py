"""The training loop of every model: steps, validation checks, early stopping, checkpoints.

A user's function takes its own steps, and shares the checks.
"""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gele_ray.common.hashing import digest
from gele_ray.models.classifier import Arrays, Learner
from gele_ray.models.contract import Checked, OwnLoopLearner, TrainingSchedule
from gele_ray.models.training_set import shuffled_batches
from gele_ray.store.arrays import checked_for_safetensors
from gele_ray.training.checkpoints import Checkpoints
from gele_ray.training.job import StoppingRule
from gele_ray.training.pruning import cut_after

REPORT_EVERY_SECONDS = 10

Check = dict[str, Any]  # a row of epochs.parquet
Report = Callable[[dict[str, Any]], bool | None]  # True, at a check, stops the run as pruned


class DivergedError(Exception):
    pass


class _Pruned(BaseException):
    """Ends a function that was told to stop and did not. No `except Exception` catches it."""


@dataclass
class Training(ABC):
    """One run's checks: each is scored and reported, and may prune the run."""

    learner: Learner
    schedule: TrainingSchedule
    rows: int
    seed: int
    validate: Callable[[], dict[str, float]]  # must hold `validation_score`
    checkpoints: Checkpoints
    report: Report
    # For a final run: predicts the test splits with the learner as it stands.
    predict: Callable[[], None] | None
    stop: StoppingRule = field(default_factory=StoppingRule)

    pruned: bool = False
    saving_error: Exception | None = None  # why the learner's state cannot be copied
    checks: list[Check] = field(default_factory=list)
    resumed_seconds: float = 0.0
    unreported: int = 0  # texts

    @property
    def best(self) -> int:
        """The earliest check with the highest score."""
        return int(np.argmax([check["validation_score"] for check in self.checks]))

    @property
    def scored(self) -> int:
        """The check whose scores are the run's."""
        return self.best

    def details(self) -> dict[str, Any]:
        """Returns facts to store with the run."""
        return {}

    @abstractmethod
    def run(self) -> None: ...

    def copied(self, state: Callable[[], Arrays]) -> Arrays:
        """Part of the learner's state; empty once a copy has failed, which costs no score."""
        if self.saving_error is None:
            try:
                return checked_for_safetensors(state())
            except Exception as error:
                self.saving_error = error
        return {}

    def _record(self, check: Check, share: float, is_last: bool) -> bool:
        """Adds a check with its scores, and says whether training goes on. A run is not pruned at
        the check that ends it anyway."""
        self.checks.append(check)
        is_stopped = self._report({**check, "checks": len(self.checks)}, share)
        if is_last or len(self.checks) - 1 - self.best >= (self.schedule.patience or math.inf):
            return False
        curve = [check["validation_score"] for check in self.checks]
        self.pruned = bool(is_stopped or cut_after(curve, self.stop.floor))
        return not self.pruned

    def _report(self, event: dict[str, Any], share: float) -> bool | None:
        texts, self.unreported = self.unreported, 0
        return self.report({**event, "share": share, "texts": texts})


@dataclass
class Loop(Training):
    """Steps a learner through its schedule."""

    best_weights: Arrays = field(default_factory=dict)

    def run(self) -> None:
        """Trains. A final run then predicts with the weights of its best check."""
        if self.stop.steps:
            self.learner.plan_for(self.stop.steps)
        self._resume()
        start: Check = {"step": 0, "examples": 0, "train_seconds": 0.0}
        last = self.checks[-1] if self.checks else start
        examples = 0
        loss: Any = 0.0
        began = reported = time.monotonic()
        for step, epoch, batch, ends_epoch in self._steps(after=last["step"]):
            loss += self.learner.step(batch)
            examples += len(batch)
            self.unreported += len(batch)
            checking = ends_epoch or step % (self.schedule.check_every or math.inf) == 0
            share = (last["examples"] + examples) / (self.rows * self.schedule.max_epochs)
            if self.stop.steps:
                checking, share = step == self.stop.steps, step / self.stop.steps
            # A loss that is still on a GPU is read seldom, as reading waits for all queued work.
            due = checking or time.monotonic() - reported >= REPORT_EVERY_SECONDS
            if (due or isinstance(loss, float)) and not math.isfinite(loss := float(loss)):
                raise DivergedError(f"The loss became {loss} by step {step}, in epoch {epoch}.")
            now = time.monotonic()
            if checking:
                last = {
                    "epoch": epoch,
                    "step": step,
                    "examples": last["examples"] + examples,
                    "train_seconds": last["train_seconds"] + now - began,
                    "loss": loss / examples,
                }
                go_on = self._check(last, share)
                if not go_on:
                    break
                examples, loss = 0, 0.0
                began = reported = time.monotonic()
            elif due:
                self._report({}, share)
                reported = now
        if self.predict and self.best == len(self.checks) - 1:
            self.predict()
        elif self.predict and self.best_weights:
            self.learner.load_weights(self.best_weights)
            self.predict()

    def _steps(self, after: int) -> Iterator[tuple[int, int, NDArray[np.int64], bool]]:
        step = 0
        for epoch in range(1, self.schedule.max_epochs + 1):
            batches = shuffled_batches(self.rows, self.schedule.batch_size, self.seed, epoch)
            for number, batch in enumerate(batches, start=1):
                step += 1
                if step > after:
                    yield step, epoch, batch, number == len(batches)

    def _check(self, check: Check, share: float) -> bool:
        """Validates, and says whether training goes on."""
        self.learner.before_check()
        if not self._record({**check, **self.validate()}, share, is_last=share >= 1):
            return False
        without_gain = len(self.checks) - 1 - self.best
        if self.predict and not without_gain:
            self.best_weights = self.copied(self.learner.weights)
            if not self.best_weights:  # there will be no going back to this check
                self.predict()
        self.learner.after_check(without_gain)
        if self.checkpoints.due:
            self._save(share)
        self._reseed()
        return True

    def _save(self, share: float) -> None:
        weights, progress = self.copied(self.learner.weights), self.copied(self.learner.progress)
        if self.saving_error is None:
            groups = {"weights": weights, "progress": progress, "best": self.best_weights}
            self.checkpoints.save({"checks": self.checks}, groups)
            self._report({"saved": True}, share)

    def _resume(self) -> None:
        if saved := self.checkpoints.load():
            state, groups = saved
            self.checks, self.best_weights = state["checks"], groups.get("best", {})
            self.resumed_seconds = self.checks[-1]["train_seconds"]
            self.learner.load_weights(groups["weights"])
            self.learner.load_progress(groups.get("progress", {}))
            self._reseed()

    def _reseed(self) -> None:
        self.learner.reseed(int(digest(self.seed, len(self.checks))[:8], 16))


@dataclass
class OwnLoop(Training):
    """Lets a learner run its own loop, and scores the model that it ends with.

    Each of its checks counts as an epoch. It has no checkpoints. Its `stop.steps` is the last check
    that it is told is the best, for a refit, whose validation texts are not held out.
    """

    learner: OwnLoopLearner
    classes: list[str] = field(default_factory=list)

    returned: int | None = None  # the check of the model that it ended with
    asked: int = 0  # how many checks it has asked for
    began: float = field(default_factory=time.monotonic)
    train_seconds: float = 0.0

    @property
    def scored(self) -> int:
        return self.best if self.returned is None else self.returned

    def details(self) -> dict[str, Any]:
        return {"prunable_checks": self.asked}

    def run(self) -> None:
        try:
            with suppress(_Pruned):
                self.learner.train(self.classes, self._asked_check)
        except Exception:
            if not self.pruned:  # else it may only have missed a model that it had yet to save
                raise
        if self.pruned:
            return
        last = self._scored_check(math.nan)
        scores = {name: value for name, value in last.items() if name.startswith("validation_")}
        same = [n for n, check in enumerate(self.checks) if scores.items() <= check.items()]
        if not same:
            self.unreported = self.rows * max(self.schedule.max_epochs - self.asked, 0)
            self._record(last, 1.0, is_last=True)
        self.returned = same[0] if same and same[-1] < self.asked - 1 else len(self.checks) - 1
        if self.predict:
            self.predict()

    def _asked_check(self, loss: float) -> Checked:
        if self.pruned:
            raise _Pruned
        check = self._scored_check(loss)
        self.asked, self.unreported = self.asked + 1, self.rows
        share = min(self.asked / self.schedule.max_epochs, 0.99)  # only it knows its end
        goes_on = self._record(check, share, is_last=False)
        is_best = self.asked <= self.stop.steps if self.stop.steps else self.best == self.asked - 1
        self.began = time.monotonic()
        return Checked(check["validation_score"], is_best, goes_on)

    def _scored_check(self, loss: float) -> Check:
        self.train_seconds += time.monotonic() - self.began
        number = len(self.checks) + 1
        counts = {"epoch": number, "step": number, "examples": number * self.rows}
        return {**counts, "train_seconds": self.train_seconds, "loss": loss, **self.validate()}
