"""Checks the objects of Optuna and Ray Tune that a study names, without importing either."""

from typing import Any

from gele_ray.common.errors import InputError

SCORE = "validation_score"
CLOCKS = ("training_iteration", "epoch", "step", "examples", "time_total_s")
# With their subclasses, such as PB2 and HyperBandForBOHB.
_PAUSING = {
    "HyperBandScheduler",
    "PopulationBasedTraining",
    "PopulationBasedTrainingReplay",
    "ResourceChangingScheduler",
}


def check_sampler(sampler: object) -> None:
    if not _is_a(sampler, "BaseSampler", "optuna"):
        raise InputError(
            "Search's sampler must be one of Optuna's, such as optuna.samplers.QMCSampler(), "
            f"not {sampler!r:.80}."
        )


def check_callbacks(callbacks: object) -> None:
    is_list = isinstance(callbacks, list | tuple)
    for callback in callbacks if isinstance(callbacks, list | tuple) else [callbacks]:
        if not is_list or not _is_a(callback, "Callback", "ray.tune"):
            raise InputError(
                "Study's callbacks must be a list of Ray Tune's, such as [TBXLoggerCallback()], "
                f"not {callback!r:.80}."
            )


def check_scheduler(scheduler: Any) -> None:
    """Refuses one that pauses trials, and one that would silently stop none or the best."""
    if not _is_a(scheduler, "TrialScheduler", "ray.tune"):
        raise InputError(
            "Search's scheduler must be one of Ray Tune's, such as ASHAScheduler(), "
            f"not {scheduler!r:.80}."
        )
    # Tune's schedulers have no public way to read these back.
    held, name = vars(scheduler), type(scheduler).__name__
    if held.get("_hard_stop") is False or any(_is_a(scheduler, k, "ray.tune") for k in _PAUSING):
        raise cannot_pause(scheduler)
    metric = scheduler.metric or SCORE
    if metric != "loss" and not metric.startswith("validation_"):
        raise InputError(
            f"{name} has the metric {metric!r}, which no trial reports. Leave `metric` out, and it "
            f"judges by {SCORE!r}, which is the study's metric."
        )
    if held.get("_mode") not in (None, mode_of(metric)):
        raise InputError(
            f"{name} has mode={held['_mode']!r}, so it would stop the trials with the best "
            f"{metric}. Leave `mode` out."
        )
    if held.get("_time_attr", CLOCKS[0]) not in CLOCKS:
        raise InputError(
            f"{name} has the time_attr {held['_time_attr']!r}, which no trial reports. Use one of "
            f"{', '.join(CLOCKS)}."
        )


def mode_of(metric: str) -> str:
    return "min" if metric == "loss" else "max"


def cannot_pause(scheduler: object) -> InputError:
    return InputError(
        f"This {type(scheduler).__name__} pauses trials or changes them as they train, and a run "
        "has one setting from start to end. Use a scheduler that only stops trials: "
        "ASHAScheduler, or MedianStoppingRule with hard_stop=True."
    )


def _is_a(value: object, name: str, package: str) -> bool:
    kinds = type(value).__mro__
    return any(kind.__name__ == name and kind.__module__.startswith(package) for kind in kinds)
