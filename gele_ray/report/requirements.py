"""How the leader meets what the study asks of it: a promise, costs, and a limit of latency."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gele_ray.common.errors import InputError
from gele_ray.common.units import listed, milliseconds, plural
from gele_ray.report.table import points, signed
from gele_ray.results.comparisons import Comparisons
from gele_ray.stats.metrics import metric_of


def threshold_sentences(study: Comparisons, dataset: str) -> list[str]:
    """Says what the leader finds and what it raises falsely, where the metric sets a threshold."""
    results, leader = study.results, study.results.leader(dataset)
    metric, test = metric_of(results.metric), study.analyses(dataset).get("test")
    if promise := study.promise(dataset):
        if isinstance(promise, InputError):
            return [str(promise)]
        return [promised_text(f"An export of {leader}", promise.to_json())]
    if not (leader and test and metric.moves_threshold) or metric.promises:
        return []
    found = [
        f"On test, {leader} finds {recall:.1%} of {label!r}, and {precision:.1%} of the texts that "
        "it gives that label have it."
        for label, precision, recall in test.classes(leader)["label", "precision", "recall"].rows()
        if label == metric.main_label
    ]
    if metric.amounts:
        model = study.predictions(dataset, leader)["test"]
        texts = len(model.labels)
        total = -texts * np.mean(model.replicate_scores(results.metric_on(dataset)))
        shown = f"{abs(total):,.1f}".removesuffix(".0")
        found.append(
            f"Its errors on the {plural(texts, 'test text')} cost {shown}, where "
            f"{costs_text(metric.amounts)}."
        )
    return found


def promised_text(subject: str, promised: Mapping[str, Any]) -> str:
    share, label = f"{100 * promised['least']:g}%", repr(promised["label"])
    claim = f"finds at least {share} of {label}"
    if promised["of"] == "precision":
        claim = f"is right in at least {share} of its answers of {label}"
    hits, positives, answered = (promised[name] for name in ("hits", "positives", "answered"))
    return (
        f"{subject} {claim}, with 95% confidence, on new texts like those of test. At the "
        f"threshold for that, it finds {hits:,} of the {positives:,} that it was tested on "
        f"({hits / positives:.1%}), with a precision of {hits / answered:.1%}."
    )


def costs_text(costs: Mapping[str, float]) -> str:
    each = [f"missing {label!r} costs {cost:g}" for label, cost in costs.items()]
    return listed([*each, "any other error 1"])


def latency_sentences(study: Comparisons, dataset: str) -> list[str]:
    """Says whether the leader keeps the limit, and what the limit cost."""
    results, found = study.results, study.recommendation(dataset)
    if not (found and (limit := results.index.max_latency)) or found.leader in found.too_slow:
        return []
    sentences = [
        f"{found.leader} answers one text in {_latency(study, dataset, found.leader)}, within the "
        f"limit of {milliseconds(limit)}."
    ]
    best = results.ranked(dataset, results.models)[0]
    if best in found.too_slow and (finding := found.on().get(best)):
        verdict, score = finding.verdict, points(results.mean(dataset, best) or 0)
        gap = f"{signed(verdict.difference or 0, 1)} points"
        if verdict.low is not None and verdict.high is not None:
            gap += f", 95% interval {signed(verdict.low, 1)} to {signed(verdict.high, 1)}"
        sentences.append(
            f"The limit rules out {best} ({_latency(study, dataset, best)}), which leads on "
            f"validation and scores {score} on test ({gap})."
        )
    elif found.too_slow:
        slow = listed([f"{m} ({_latency(study, dataset, m)})" for m in found.too_slow], most=8)
        sentences.append(f"The limit rules out {slow}, and none of those leads on validation.")
    if found.too_slow and results.of_kind("combined"):
        sentences.append(
            "A blend takes only the members that fit together, so one of all might score higher."
        )
    return sentences


def nothing_fits(study: Comparisons, dataset: str) -> str:
    results = study.results
    said = f"No model answers one text within {milliseconds(results.index.max_latency or 0)}"
    latencies = {m: own for m, speed in results.speeds(dataset).items() if (own := speed.latency)}
    if not latencies:
        return f"{said}, as far as is known: none has been timed. So no model is recommended."
    fastest = min(latencies, key=latencies.__getitem__)
    latency = milliseconds(latencies[fastest])
    return f"{said}, so none is recommended. The fastest is {fastest}, at {latency}."


def _latency(study: Comparisons, dataset: str, model: str) -> str:
    speed = study.results.speed(dataset, model)
    return milliseconds(speed.latency) if speed and speed.latency else "not timed"
