"""Names the options that would settle what a study's findings leave open."""

from gele_ray.report.sentences import which
from gele_ray.results.comparisons import Comparisons
from gele_ray.results.findings import IN_DOMAIN, Finding, Measure
from gele_ray.results.search_luck import could_undo, is_uncovered
from gele_ray.stats.contrast import Obstacle


def advice(study: Comparisons, dataset: str, findings: list[Finding]) -> list[str]:
    results, sentences = study.results, []
    fragile = [
        finding
        for finding in findings
        if finding.verdict.word in ("better", "worse")
        and any(is_uncovered(results, dataset, model) for model in finding.question.weights)
        and (finding.question.change or could_undo(results, finding))
    ]
    if fragile:
        sentences.append(
            f"Luck in the search could undo the verdict {which(fragile)}. To settle that, run the "
            "same command with --searches 5 --seeds 1, which reuses the stored runs."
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
