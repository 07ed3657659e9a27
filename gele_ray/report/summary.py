"""A study's findings: the recommendation, the verdicts, and what would settle the rest."""

import os
from itertools import groupby

from gele_ray.common.units import listed
from gele_ray.report.advice import advice
from gele_ray.report.export_command import export_command, unused_name, why_no_export
from gele_ray.report.learning import failures
from gele_ray.report.notes import rescoring_notes
from gele_ray.report.outlook import Outlook
from gele_ray.report.recommendation import against_the_leader, headline, with_validation
from gele_ray.report.sentences import sentences
from gele_ray.report.tuning import tuning_sentences
from gele_ray.report.unfinished import pause_notes
from gele_ray.results.across_datasets import AcrossDatasets, scored_datasets
from gele_ray.results.comparisons import Comparisons
from gele_ray.results.findings import Finding
from gele_ray.results.row_titles import confound_warnings
from gele_ray.results.stored import StudyResults
from gele_ray.stats.contrast import Obstacle
from gele_ray.stats.ranks import LEAST_DATASETS


def statements(
    study: Comparisons, outlook: Outlook, dataset: str, with_warnings: bool = True
) -> list[tuple[str, list[str]]]:
    """Returns headings with their sentences. A sentence that stands above is not repeated."""
    found = [("recommendation", against_the_leader(study, dataset))]
    found.append(("with validation", with_validation(study, dataset)))
    if with_warnings:
        found.append(("unfinished", pause_notes(study.results)))
        found.append(("failure", failures(study, dataset)))
        found.append(("warning", study.results.support_warnings(dataset)))
    stated: list[Finding] = []
    kinds = {"": study.verdicts, "factors, ": study.effects, "interactions, ": study.interactions}
    for kind, findings in kinds.items():
        on_dataset = [
            f for f in findings if f.dataset == dataset and f.obstacle is not Obstacle.NOT_RUN
        ]
        for measure, group in groupby(on_dataset, key=lambda finding: finding.measure):
            if not kind or measure == study.measures(dataset)[0]:
                stated += (shown := list(group))
                said = sentences(
                    shown, study.difference, study.margin, findings is study.interactions
                )
                found.append((f"{kind}{measure.title}", [s for s in said if s not in found[0][1]]))
    found += [("near-copies", outlook.copies()), ("shortcuts", outlook.shortcuts())]
    found.append(("when not to answer", outlook.coverage()))
    found.append(("tuning", tuning_sentences(study.results, dataset, study.searches)))
    found.append(("to be surer", advice(study, dataset, stated)))
    found.append(("warning on the factors", confound_warnings(study.results)))
    found.append(("no export", why_no_export(study, dataset)))
    return [(heading, said) for heading, said in found if said]


def over_datasets(results: StudyResults) -> str | None:
    """Says what holds over all the datasets, if the study has several."""
    if (datasets := len(scored_datasets(results))) < 2 or len(results.models) < 2:
        return None
    if datasets < LEAST_DATASETS:
        return (
            f"With {datasets} datasets, no claim can be made that a model is better in general. "
            f"That takes {LEAST_DATASETS} or more."
        )
    if (found := AcrossDatasets.of(results)) is None:
        return "No two rows have a score on every dataset, so they cannot be ranked."
    behind = [model for n, model in enumerate(found.models) if found.ranking.differ(0, n)]
    rest = f"{listed(behind, most=8)} fell" if behind else "No row fell"
    return (
        f"Over {datasets} datasets, {found.models[0]} has the best mean rank, "
        f"{found.ranking.mean_ranks[0]:.2f}. {rest} behind it by more than luck explains."
    )


def summary_text(study: Comparisons, under_table: bool = False) -> str:
    """With `under_table`, it leaves out the warnings that the score table's notes give."""
    lines = []
    for dataset in study.results.datasets:
        lines.append(f"{study.results.title(dataset)}: {headline(study, dataset)}")
        found = statements(study, Outlook(study, dataset), dataset, not under_table)
        lines += [f"  {heading}: {' '.join(said)}" for heading, said in found]
        to = unused_name(os.path.lexists)
        if command := export_command(study, dataset, study.results.folder.shown, to):
            lines.append(f"  to take it away: {command}")
    lines += filter(None, [over_datasets(study.results)])
    return "\n".join(lines if under_table else lines + rescoring_notes(study.results))
