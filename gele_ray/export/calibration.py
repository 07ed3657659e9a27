"""Checks an export's confidences against the study's test rows, class by class."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from gele_ray.results.decisions import DecidedRun
from gele_ray.task.calibration import calibration_error

LEAST_ANSWERS = 20  # of a class, to say how often they are right


def calibration_facts(folds: Iterable[DecidedRun]) -> dict[str, Any]:
    """Returns the calibration error of the answers on test `before` and `after`, and the class
    whose mean confidence is `farthest` from the share of its answers that are right."""
    parts = [_answers(fold) for fold in folds]
    names, right, before, after = map(np.concatenate, zip(*parts, strict=True))
    facts: dict[str, Any] = {
        when: calibration_error(shown[:, None], right[:, None])
        for when, shown in (("before", before), ("after", after))
    }
    classes, class_of, answers = np.unique(names, return_inverse=True, return_counts=True)
    if (answers >= LEAST_ANSWERS).any():
        confidence, share = (np.bincount(class_of, values) / answers for values in (after, right))
        worst = np.where(answers >= LEAST_ANSWERS, np.abs(confidence - share), -1).argmax()
        facts["farthest"] = {
            "class": str(classes[worst]),
            "answers": int(answers[worst]),
            "confidence": float(confidence[worst]),
            "right": float(share[worst]),
        }
    return facts


def calibration_text(facts: dict[str, Any]) -> str:
    text = (
        f"Calibrating on validation takes the expected calibration error on test from "
        f"{100 * facts['before']:.1f} to {100 * facts['after']:.1f} points."
    )
    if not (worst := facts.get("farthest")):
        return text
    return (
        f"{text} The class that is farthest off is {worst['class']!r}: its {worst['answers']:,} "
        f"answers have a mean confidence of {worst['confidence']:.0%}, and {worst['right']:.0%} "
        "are right."
    )


def _answers(fold: DecidedRun) -> tuple[Any, ...]:
    """For each class that was answered on test: its name, whether it is right, and its score
    before and after calibration."""
    (scores, labels), classes = fold.scored("test"), np.array(fold.run.classes)
    answers = fold.decision.answers(scores)
    if answers.ndim == 1:
        answers, labels = (np.arange(len(classes)) == found[:, None] for found in (answers, labels))
    shown = fold.decision.confidences(scores)
    return classes[np.nonzero(answers)[1]], labels[answers], scores[answers], shown[answers]
