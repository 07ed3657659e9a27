"""Says whether to keep an export or to replace it by the study's leader, and on what evidence."""

from gele_ray.common.units import plural
from gele_ray.report.formats.table import points
from gele_ray.results.comparisons import Comparisons
from gele_ray.results.recommendation import Recommendation


def keep_or_replace(study: Comparisons, found: Recommendation, export: str) -> str:
    results, leader, finding = study.results, found.leader, found.on()[export]
    old, new = (results.score(found.dataset, model) for model in (export, leader))
    assert old and new
    texts = plural(results.index.datasets[found.dataset].splits["test"].rows, "test text")
    scores = (
        f"On {texts} that neither was trained on, {leader} scores {points(new.mean or 0)} and "
        f"{export} {points(old.mean or 0)}"
    )
    verdict = finding.verdict
    if verdict.low is not None and verdict.high is not None:
        low, high = (f"{round(-100 * end, 1) + 0.0:+.1f}" for end in (verdict.high, verdict.low))
        scores += f" (95% interval of the gain: {low} to {high})"
    if export not in found.kept:
        return f"Replace {export} with {leader}. {scores}."
    if not found.has_learnt:
        reason = "no fresh model is shown to beat guessing"
    elif verdict.word == "better":
        reason = f"it is better than {leader}, the best fresh model on validation"
    elif finding.obstacle:
        reason = f"it could not be tested against {leader} ({finding.reason})"
    else:
        reason = f"there is no evidence that {leader}, the best fresh model, is better"
    return f"Keep {export}: {reason}. {scores}."
