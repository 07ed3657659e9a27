"""Names the options that would settle what a study's findings leave open."""

from gele_ray.report.sentences import which
from gele_ray.results.comparisons import Comparisons
from gele_ray.results.findings import IN_DOMAIN, Finding, Measure
from gele_ray.stats.contrast import Obstacle


def advice(study: Comparisons, dataset: str, findings: list[Finding]) -> list[str]:
    results, sentences = study.results, []
    if unconfirmed := [finding for finding in findings if finding.searched_once]:
        sentences.append(
            f"Luck in the search could explain the result {which(unconfirmed)}. A sweep settles "
            "that with two more searches, unless --time, --no-confirm or --searches stops it."
        )
    if wanting := [finding for finding in findings if finding.runs_needed]:
        runs = max(runs for finding in wanting for runs in finding.runs_needed.values())
        sentences.append(
            f"Up to {runs} seeds could give a verdict {which(wanting)}. A sweep adds them, unless "
            "--time or --no-confirm stops it."
        )
    unclear = [finding for finding in findings if finding.verdict.word == "no evidence"]
    for repeats in ("seeds", "searches"):
        counts = [
            finding.verdict.helpful_seeds or 0
            for finding in unclear
            if finding.repeats == repeats
            and not any(model in results.of_kind("imported") for model in finding.question.weights)
        ]
        if any(counts):
            sentences.append(f"A few more {repeats} would help: try --{repeats} {max(counts)}.")
    short_of_data = any(
        (finding in unclear and finding.verdict.seeds_needed is None)
        or finding.obstacle is Obstacle.FEW_GROUPS
        for finding in findings
        if finding.measure == Measure(IN_DOMAIN)
    )
    if short_of_data and results.index.datasets[dataset].foldable and not results.folds(dataset):
        sentences.append("The test set limits this study; --folds 5 would test on every row.")
    return sentences
