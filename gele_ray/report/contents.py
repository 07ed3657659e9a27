"""A report's tables and analyses, from which both its files and its page are made."""

from dataclasses import dataclass

from gele_ray.report.ablation import ablation_table
from gele_ray.report.across_datasets import ranks_table
from gele_ray.report.appendix import appendix
from gele_ray.report.formats.table import Table
from gele_ray.report.outlook import Outlook
from gele_ray.report.per_class import class_table
from gele_ray.report.recommendation import recommendation_table
from gele_ray.report.replication import replication_table
from gele_ray.report.scores import score_table
from gele_ray.report.searches import searches_table
from gele_ray.report.selection import EVERYTHING, Selection
from gele_ray.report.train_sizes import train_size_table
from gele_ray.report.verdict_tables import effect_table, interaction_table, verdict_table
from gele_ray.results.comparisons import Comparisons

APPENDIX = "appendix/"


@dataclass(frozen=True)
class Contents:
    study: Comparisons
    selection: Selection
    outlooks: dict[str, Outlook]  # by dataset
    tables: dict[str, Table | None]  # by their files' names; None where the study has none

    @classmethod
    def of(
        cls, study: Comparisons, selection: Selection = EVERYTHING, replication: bool = False
    ) -> "Contents":
        results = study.results
        outlooks = {name: Outlook(study, name, selection.errors_of) for name in results.datasets}
        shown = [outlooks[dataset] for dataset in selection.places(study)]
        tables = {
            "scores": score_table(study, selection),
            "recommendation": recommendation_table(study),
            "train_sizes": train_size_table(study),
            "ranks": ranks_table(results),
            "verdicts": verdict_table(study, selection),
            "ablation": ablation_table(study, selection),
            "effects": effect_table(study, selection),
            "interactions": interaction_table(study, selection),
            "searches": searches_table(results),
            "replication": replication_table(study.verdicts, study.tests) if replication else None,
            "classes": class_table(shown, selection.rows(study)),
            **{APPENDIX + name: table for name, table in appendix(results).items()},
        }
        return cls(study, selection, outlooks, tables)
