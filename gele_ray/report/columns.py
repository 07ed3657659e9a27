"""Says whether the columns matter beside the text, and the text beside the columns."""

from gele_ray.models.blend import Blend
from gele_ray.models.trees.model import Stack, Trees
from gele_ray.report.table import points
from gele_ray.results.comparisons import Comparisons
from gele_ray.results.findings import IN_DOMAIN, Finding, Measure


def input_sentences(study: Comparisons, dataset: str) -> list[str]:
    """They rest on the study's comparisons of a `Stack` with `Trees`, and with its own text."""
    results, said = study.results, []
    for finding in study.verdicts:
        both, alone = finding.question.subject, finding.question.against
        is_on_test = (finding.dataset, finding.measure) == (dataset, Measure(IN_DOMAIN))
        is_scored = {both, alone} <= set(results.scored(dataset))
        if not (is_on_test and is_scored and results.index.models[both].family == Stack.family):
            continue
        family = results.index.models[alone].family
        members, others = (results.cells_by_place[dataset, m][0].members for m in (both, alone))
        if family == Trees.family:
            said.append(_sentence(study, finding, "the text", "matters", "the columns"))
        elif members.keys() == (others.keys() if family == Blend.family else {alone}):
            said.append(_sentence(study, finding, "the columns", "matter", "the text"))
    return said


def _sentence(study: Comparisons, finding: Finding, added: str, matter: str, other: str) -> str:
    both, alone, verdict = finding.question.subject, finding.question.against, finding.verdict
    scores = {m: points(study.results.mean(finding.dataset, m) or 0) for m in (both, alone)}
    gap = f"{both} scores {scores[both]}, and {other} alone ({alone}) {scores[alone]}"
    if verdict.word in ("better", "ahead as tuned here"):
        tuned = "" if verdict.word == "better" else ", as tuned here"
        return f"{added.capitalize()} {matter}{tuned}: {gap}."
    if verdict.word in ("worse", "behind as tuned here"):
        return f"It is better to leave out {added}: {gap}."
    if verdict.word == "no evidence":
        return f"There is no evidence that {added} {matter} beside {other}: {gap}."
    chance = study.chance[finding.dataset]
    if chance.has_failed(alone) and chance.has_learnt(both):
        return f"{added.capitalize()} {matter}: {gap}, by always answering one class."
    return f"There is no verdict on {added}, as {finding.reason}: {gap}."
