"""The notes under a table: its seeds, trials, data and missing runs."""

from collections.abc import Iterable
from itertools import product
from pathlib import PurePath

import polars as pl

from gele_ray.common.units import listed, plural, set_off
from gele_ray.encoders.known_encoders import TRAINED_ON
from gele_ray.report.row_notes import derived_notes, halving_notes, pause_notes, why_no_score
from gele_ray.results.stored import Place, StudyResults
from gele_ray.results.trials import chosen_on_validation
from gele_ray.stats.metrics import metric_title
from gele_ray.store.index import CellEntry, Confirmation

DASH_NOTE = "A dash marks a model that was not run on that data."
_LIMITS = {"train": "training row", "test": "validation or test row", "epochs": "epoch"}

_SIGN_NOTES = {
    "mean_distance": "Distances have a minus sign, so that higher is better: -40 is 0.4 classes "
    "off on average.",
    "cost": "Costs have a minus sign, so that higher is better.",
}


def table_notes(
    results: StudyResults, places: Iterable[Place] | None = None, with_budget: bool = True
) -> list[str]:
    wanted = list(places or product(results.datasets, results.models))
    shown = [place for place in dict.fromkeys(wanted) if results.cell(*place)]
    datasets = list(dict.fromkeys(dataset for dataset, _ in shown))
    trained = [place for place in shown if place[1] in results.of_kind("trained")]
    return [
        *(_budget(results, trained) if with_budget else []),
        *filter(None, [_SIGN_NOTES.get(results.metric.partition(":")[0])]),
        *derived_notes(results, shown),
        *_adapted(results, shown),
        *halving_notes(results, shown),
        *pause_notes(results),
        *([DASH_NOTE] if any(_is_a_dash(results, place) for place in wanted) else []),
        *(_design(results, shown) if with_budget else []),
        *data_notes(results, datasets),
        *_lost_runs(results, shown),
        *_pretrained(results, wanted),
    ]


def _is_a_dash(results: StudyResults, place: Place) -> bool:
    return results.score(*place) is None and why_no_score(results, *place) is None


def _design(results: StudyResults, places: list[Place]) -> list[str]:
    notes = []
    cells = {place: results.cells_by_place[place][0] for place in places}
    searches = [
        results.searches(*place)
        for place, cell in cells.items()
        if not (cell.confirmation.searches or cell.members)
    ]
    if (most := max(searches, default=1)) > 1:
        notes.append(
            f"A score is the mean over {most} independent searches, each with its own seeds."
        )
    notes += _confirmation(results, cells)
    if folds := max((results.folds(dataset) for dataset, _ in places), default=0):
        notes.append(
            f"Cross-validated in {folds} folds, each with its own search. Every row is tested "
            "once, and a test score is over all of them."
        )
    return notes + rescoring_notes(results)


def _adapted(results: StudyResults, places: list[Place]) -> list[str]:
    rows: dict[tuple[str, str], list[str]] = {}
    for dataset, model in places:
        if method := results.index.models[model].adapt:
            rows.setdefault((dataset, method), []).append(model)
    notes = []
    for (dataset, method), names in rows.items():
        if unlabelled := results.index.datasets[dataset].unlabelled:
            how = "self-training" if method == "self-training" else "estimating the classes' shares"
            seen = plural(unlabelled.texts.rows, "unlabelled text")
            notes.append(f"{listed(names)} saw {seen}{results.where(dataset)}, for {how}.")
            notes += [
                f"Of those texts, {count:,} are in {split}. So an adapted model's score there is "
                "about texts that it has seen, without their labels."
                for split, count in unlabelled.also_in.items()
            ]
    return list(dict.fromkeys(notes))


def _confirmation(results: StudyResults, cells: dict[Place, CellEntry]) -> list[str]:
    by_amount: dict[str, list[str]] = {}
    for (dataset, model), cell in cells.items():
        if cell.confirmation != Confirmation():
            amount = plural(len(results.seed_scores(dataset, model)), "seed")
            if (searches := results.searches(dataset, model)) > 1:
                amount += f" from {searches} searches"
            by_amount.setdefault(amount, []).append(set_off(model) + results.where(dataset))
    return [
        f"To confirm a difference, {listed(rows, most=20)} had {amount}, and a score is their mean."
        for amount, rows in by_amount.items()
    ]


def rescoring_notes(results: StudyResults) -> list[str]:
    now, then = map(metric_title, (results.metric, results.index.metric))
    if now == then:
        return []
    chosen = " and ".join(chosen_on_validation(results))
    return [f"Scored again by {now}" + (f"; {chosen} were chosen by {then}." if chosen else ".")]


def _pretrained(results: StudyResults, places: list[Place]) -> list[str]:
    notes, lacking = [], {}
    for dataset, model in places:
        if (row := results.index.models.get(model)) is None:
            continue
        if row.unavailable and not results.cell(dataset, model):
            lacking[model] = True
        if dataset in TRAINED_ON.get(row.pretrained or "", ()) and results.cell(dataset, model):
            notes.append(
                f"The encoder of {model} was trained on texts from {results.title(dataset)}, "
                "which can flatter its score there."
            )
        if words := results.detail(dataset, model, "vector_coverage_words"):
            tokens = results.detail(dataset, model, "vector_coverage_tokens")
            notes.append(
                f"On {results.title(dataset)}, {PurePath(row.pretrained or '').name} covers "
                f"{words:.0%} of the vocabulary and {tokens:.0%} of the training text."
            )
    if lacking:
        notes.append(f"No pretrained weights or vectors were at hand for {', '.join(lacking)}.")
    return list(dict.fromkeys(notes))


def data_notes(results: StudyResults, datasets: list[str]) -> list[str]:
    notes = []
    if scale := results.index.scale:
        limits = ", ".join(plural(limit, _LIMITS[name]) for name, limit in scale.items())
        notes.append(f"Reduced scale: at most {limits}.")
    slices = []
    for name in datasets:
        about = results.index.datasets[name]
        if about.synthetic:
            notes.append(f"{about.title} is synthetic data.")
        where = results.where(name)
        notes += [f"Warning{where}: {warning}" for warning in results.support_warnings(name)]
        cells = (cell for cell in results.cells.values() if cell.dataset == name)
        for rule in {cell.outdated.chosen_by for cell in cells if cell.outdated}:
            notes.append(
                f"On {about.title}, the choices on validation were made by {rule}. The scores are "
                "corrected; sweep again to choose anew."
            )
        have = sum(split.source_rows for split in about.splits.values())
        published = sum(about.published_rows.values())
        if have < 0.99 * published:  # a complete file may still lose a few empty rows
            slices.append(f"{about.title} ({have:,} of {published:,})")
    if slices:
        notes.append(
            f"Fewer rows than the published set, so not comparable with published scores: "
            f"{', '.join(slices)}."
        )
    return notes


def _budget(results: StudyResults, places: list[Place]) -> list[str]:
    if not (places := [place for place in places if not why_no_score(results, *place)]):
        return []
    cells = [cell for place in places for cell in results.cells_by_place[place]]
    seeds = sorted({cell.budget.seeds for cell in cells})
    spaces = {name: about.space for name, about in results.index.models.items()}
    trials = sorted({cell.budget.trials for cell in cells if spaces[cell.model]} or {0})
    over = "One seed" if seeds == [1] else f"Mean ± s.d. over {_span(seeds)} seeds"
    tuning = (
        "1 tuning trial per model" if trials == [1] else f"{_span(trials)} tuning trials per model"
    )
    if trials == [0]:
        tuning = "no tuning"
    elif any(cell.enumerated for cell in cells):
        tuning += ", or the whole space where that is smaller"
    untuned = dict.fromkeys(cell.model for cell in cells if not spaces[cell.model])
    if untuned and trials != [0]:
        tuning += f" (none for {', '.join(untuned)}, with no search space)"
    if pruned := sum(bool(trial.pruned) for cell in cells for trial in cell.trials):
        tuning += f"; {plural(pruned, 'trial')} pruned"
    unequal = " The models' budgets are unequal." if len(seeds) > 1 or len(trials) > 1 else ""
    models = dict.fromkeys(cell.model for cell in cells)
    fixed = [name for name in models if results.index.models[name].deterministic]
    if len(fixed) == len(models) and not any(cell.search for cell in cells):
        trained = "" if results.of_kind("trained") == results.models else " trained"
        return [f"One run of each{trained} model, as none has any randomness; {tuning}."]
    notes = [f"{over}; {tuning}.{unequal}"]
    if fixed and seeds != [1]:
        notes.append(f"No randomness, so one run stands for every seed: {', '.join(fixed)}.")
    return notes


def _span(values: list[int]) -> str:
    return str(values[0]) if len(values) == 1 else f"{values[0]} to {values[-1]}"


def _lost_runs(results: StudyResults, places: list[Place]) -> list[str]:
    notes, scored = [], []
    for dataset, model in places:
        diverged = results.finals(dataset, model).filter(status="diverged")
        scored += diverged["path"].to_list()
        if seeds := diverged["seed"].unique().sort().to_list():
            which = f"Seed {seeds[0]}" if len(seeds) == 1 else f"Seeds {listed(map(str, seeds))}"
            notes.append(
                f"{which} of {model} diverged on {results.title(dataset)}. A run that diverged is "
                "scored as always answering the commonest class."
            )
    is_lost = pl.col("status").is_in(["failed", "diverged"]) & ~pl.col("path").is_in(scored)
    lost = results.runs.filter(is_lost)
    counts = [
        f"{model} on {results.title(dataset)}, "
        f"{plural(count, 'seed' if stage == 'final' else 'trial')} {status}"
        for dataset, model, status, stage, count in (
            lost.group_by("dataset", "model", "status", "stage", maintain_order=True).len().rows()
        )
        if (dataset, model) in places
    ]
    return [*notes, f"Runs without a score: {'; '.join(counts)}."] if counts else notes
