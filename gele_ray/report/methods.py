"""A methods paragraph for a paper, made from what a study's folder says was run."""

import json

from gele_ray import __version__
from gele_ray.common.units import listed, plural
from gele_ray.report.coverage import coverage_notes
from gele_ray.report.learning import chance_notes
from gele_ray.report.notes import table_notes
from gele_ray.results.comparisons import Comparisons
from gele_ray.results.stored import StudyResults
from gele_ray.stats.metrics import metric_title
from gele_ray.store.index import RANDOM_TRIALS, CellEntry


def methods_paragraph(study: Comparisons) -> str | None:
    results = study.results
    datasets = [dataset for dataset in results.datasets if results.scored(dataset)]
    if not datasets:
        return None
    models = [m for m in results.models if any(m in results.scored(d) for d in datasets)]
    places = [(dataset, model) for dataset in datasets for model in results.scored(dataset)]
    sentences = [
        f"We compared {listed(models)} by {metric_title(results.metric)}.",
        *(_data(results, dataset) for dataset in datasets),
        *_encoders(results, models),
        *_tuning(results),
        *_tests(study),
        *coverage_notes(study),
        *chance_notes(study),
        *table_notes(results, places, with_budget=False),
        f"The study was run with gele-ray {listed(_versions(results))}.",
    ]
    return " ".join(sentences)


def _data(results: StudyResults, dataset: str) -> str:
    about = results.index.datasets[dataset]
    rows = {name: f"{split.rows:,}" for name, split in about.splits.items()}
    labels = len(about.splits["train"].labels)
    kind = (
        f"{labels:,} labels, of which a text may have several"
        if about.multi_label
        else f"{labels:,} classes"
    )
    if about.folds:
        sizes = f"its {rows['test']} texts were divided into {len(about.folds)} stratified folds"
    else:
        sizes = f"we used {rows['train']} texts for training, {rows['validation']} for validation "
        sizes += f"and {rows['test']} for testing"
    others = [f"{name} ({rows[name]} texts)" for name in results.test_splits(dataset)[1:]]
    extra = f" The models were also tested on {listed(others)}." if others else ""
    if about.reading.get("date") and "test" not in about.files:
        extra += " The split is by date, with the latest texts for testing."
    if about.multi_label:
        extra += " Each label's threshold was chosen on validation."
    return f"{about.title} has {kind}; {sizes}.{extra}"


def _encoders(results: StudyResults, models: list[str]) -> list[str]:
    rows = {name: results.index.models[name] for name in models}
    named = [
        f"{name} uses {row.pretrained_name}"
        for name, row in rows.items()
        if row.pretrained and row.kind == "trained"
    ]
    return [f"{listed(named)}."] if named else []


def _tuning(results: StudyResults) -> list[str]:
    by_budget: dict[str, dict[str, None]] = {}
    for (dataset, model), cells in results.cells_by_place.items():
        if model not in results.trained(dataset):
            continue
        tuning, searches = _search(cells[0]), results.searches(dataset, model)
        if searches > 1:
            tuning += f", in each of {searches} independent searches"
        runs = results.finals(dataset, model).filter(search=0)["seed"].n_unique()
        final = f"trained the chosen settings afresh with {plural(runs, 'seed')}"
        if results.index.models[model].deterministic:
            final = "trained once, as the fit has no randomness"
        by_budget.setdefault(f"we {tuning}, and {final}", {})[model] = None
    chosen_by = metric_title(results.index.metric)
    return [
        *(f"For {listed(models)} {budget}." for budget, models in by_budget.items()),
        f"Settings and epochs were chosen by {chosen_by} on validation, never on test data.",
    ]


def _search(cell: CellEntry) -> str:
    trials, by_tpe = len(cell.trials), cell.tpe_trials
    if not trials:
        return "kept the settings as written"
    if cell.enumerated:
        return f"tried all {trials} settings in the search space"
    if by_tpe == 0 or trials <= RANDOM_TRIALS:
        return f"ran {plural(trials, 'trial')} of a random search"
    if by_tpe is None:
        return (
            f"ran {trials} trials with Optuna, whose TPE takes over from a random search once "
            f"{RANDOM_TRIALS} have a score"
        )
    return f"ran {trials - by_tpe} trials of a random search and then {by_tpe} of Optuna's TPE"


def _tests(study: Comparisons) -> list[str]:
    if all(finding.verdict.p is None for finding in study.verdicts + study.effects):
        return ["No difference was tested for significance."]
    sentences = [
        "Differences were tested two-sided at the 0.05 level, with a variance that adds the part "
        "due to random seeds (as in Welch's test) to the part due to the paired test examples, and "
        "with Holm's correction within each dataset and split."
    ]
    if any(cell.confirmation.searches for cell in study.results.cells.values()):
        sentences.append(
            "Where one search showed a difference, we repeated the searches of those models, and "
            "claim the difference only if it held with each search as one observation."
        )
    if study.margin:
        sentences.append(
            f"Non-inferiority and equivalence were tested one-sided, with a margin of "
            f"{100 * study.margin:g} points."
        )
    return sentences


def _versions(results: StudyResults) -> list[str]:
    found = {json.loads(text).get("gele-ray", __version__) for text in results.runs["versions"]}
    return sorted(found)
