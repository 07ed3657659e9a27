"""Marks the models whose whole fit is repeated for every class."""

from abc import ABC, abstractmethod


class FittedPerClass(ABC):
    """With many classes, `class_flops` takes the place of a model's `flops` in the plan."""

    @abstractmethod
    def class_flops(self, words: float) -> float:
        """Rough arithmetic of training on one text of that many words, for one class."""
