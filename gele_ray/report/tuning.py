"""What a study's searches show: their trials, which setting mattered, and limits that bind."""

from gele_ray.common.units import duration, listed
from gele_ray.models.spaces import settings_in_words, value_in_words
from gele_ray.report.formats.table import Column, Entry, Table, points
from gele_ray.results.stored import StudyResults
from gele_ray.results.trials import RowSearch, edges_reached, peaks_in_its_last_epoch
from gele_ray.search.importance import trials_needed
from gele_ray.stats.metrics import metric_title

NAMED_UP_TO = 6


def what_mattered(search: RowSearch) -> str:
    if len(search.space) == 1:
        return f"Only {next(iter(search.space))} was searched."
    if len(search.trials) < (needed := trials_needed(search.space)):
        return f"To tell which setting mattered takes {needed} trials."
    if (found := search.importance) is None:
        return "All trials scored the same."
    shares = listed(f"{setting} {share:.0%}" for setting, share in found.shares.items())
    if found.standing_out:
        return f"{found.standing_out} mattered most. Importance by PED-ANOVA: {shares}."
    return f"No setting stands out from luck. Importance by PED-ANOVA: {shares}."


def limits_reached(results: StudyResults, dataset: str, models: list[str]) -> list[str]:
    """Names the rows whose best value is at the edge of its range, or best epoch is the last."""
    edges = [
        f"{model} ({settings_in_words(found)})"
        for model in models
        if (found := edges_reached(results, dataset, model))
    ]
    sentences = []
    if edges:
        rows = listed(edges, NAMED_UP_TO)
        sentences.append(f"The best value is at an edge of the range for {rows}: try a wider one.")
    if unfinished := [m for m in models if peaks_in_its_last_epoch(results, dataset, m)]:
        rows = listed(unfinished, NAMED_UP_TO)
        sentences.append(f"The best epoch is the last for {rows}: try a larger max_epochs.")
    return sentences


def tuning_sentences(results: StudyResults, dataset: str, searches: list[RowSearch]) -> list[str]:
    rows: dict[str, list[str]] = {}
    for search in searches:
        if search.dataset == dataset and search.importance and search.importance.standing_out:
            rows.setdefault(search.importance.standing_out, []).append(search.model)
    return [
        *(f"For {listed(names, NAMED_UP_TO)}, {s} mattered most." for s, names in rows.items()),
        *limits_reached(results, dataset, results.trained(dataset)),
    ]


def trial_table(search: RowSearch) -> Table:
    results, rows = search.results, list[list[Entry]]()
    for trial, params in zip(search.trials.iter_rows(named=True), search.params, strict=True):
        score, remark = trial["validation_score"], trial["status"]
        if remark == "done":
            remark = "chosen" if params == search.chosen else ""
        rows.append(
            [
                str(trial["trial"]),
                *(value_in_words(params[setting]) for setting in search.space),
                None if score is None else points(100 * score),
                trial["best_epoch"] and str(trial["best_epoch"]),
                duration(trial["seconds"]),
                remark,
            ]
        )
    titles = ["Trial", *search.space, "Validation", "Best epoch", "Time"]
    columns = [*(Column(title, right=True) for title in titles), Column("")]
    cells, notes = results.cells_by_place[search.dataset, search.model], []
    if len(cells) > 1:
        notes.append(f"This is the first of its {len(cells)} searches.")
    if cells[0].rungs:
        notes.append(f"The trials trained on {cells[0].rungs[0]:,} rows, halving's first rung.")
    metric = metric_title(results.index.metric)
    caption = f"The trials of {search.model}{results.where(search.dataset)}: {metric} (%)."
    return Table(caption, columns, rows, notes).without("Best epoch", when=not search.has_epochs)
