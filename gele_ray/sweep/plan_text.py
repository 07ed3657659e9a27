"""The plan in words, as it is printed before anything is downloaded or trained."""

from gele_ray.common import cache, units
from gele_ray.common.units import listed, plural
from gele_ray.data.inspection import cut_note
from gele_ray.models.capabilities import LearnsNothing
from gele_ray.models.saved import export_obstacle
from gele_ray.models.spaces import describe, in_words, size
from gele_ray.planning.changes import changes
from gele_ray.planning.forecast import Forecast
from gele_ray.planning.languages import language_lines
from gele_ray.planning.missing_features import MissingFeatures
from gele_ray.planning.plan import Plan
from gele_ray.planning.record import describe_row
from gele_ray.report.formats.table import Column, Table
from gele_ray.report.formats.text import aligned
from gele_ray.results.row_titles import resolved_row
from gele_ray.search.cell import Cell
from gele_ray.stats.confounds import confounds
from gele_ray.stats.metrics import metric_title
from gele_ray.stats.support import support_warnings

LONG_SECONDS = 12 * 3600


def describe_plan(forecast: Forecast) -> str:
    plan = forecast.plan
    budget = plan.budget
    tuned = budget.trials and any(plan.study.spaces[name] for name in plan.rows)
    searches = f"{budget.searches} searches of " if budget.searches > 1 else ""
    tuning = f"{searches}up to {plural(budget.trials, 'trial')}" if tuned else "no search"
    folds = f", in each of {plan.folds} folds" if plan.folds else ""
    lines = [
        f"Study {plan.folder_name}: {plural(len(plan.models), 'model')} on "
        f"{plural(len(plan.datasets), 'dataset')}, compared on {metric_title(plan.metric)}. "
        f"Each gets {tuning} and {plural(budget.seeds, 'seed')}{folds}.",
        *_runs(plan, forecast),
        *(_pace(plan) if plan.has_work else []),
        *(_spaces(plan) if tuned else []),
    ]
    for name, downloads in {**plan.downloads, **plan.model_downloads}.items():
        sizes = [download.size for download in downloads]
        amount = "size unknown" if None in sizes else units.size(sum(filter(None, sizes)))
        lines.append(f"Download: {name}, {amount}.")
    lines += [f"Before it can run: {reason}" for reason in plan.not_public.values()]
    lines += _unavailable(plan) + _cache_growth(forecast.missing)
    lines += [f"Note on {name}: {note}" for name, c in plan.corpora.items() for note in c.notes]
    for name, corpus in plan.corpora.items():
        labels = {split: rows.labels for split, rows in corpus.splits.items()}
        lines += [f"Warning on {name}: {warning}" for warning in support_warnings(labels)]
    if plan.has_work:
        rows = {name: row.model for name, row in plan.rows.items()}
        lines += language_lines(plan.corpora, rows)
    lines += [*_cut_texts(plan), *_remarks(plan), *_confounds(plan), *changes(plan)]
    lines += [f"Training again: {reason}." for reason in plan.runs.damaged.values()]
    if plan.has_work and not plan.options.no_texts:
        lines.append(
            "Test texts will be stored in the results and the report; --no-texts omits them."
        )
    if forecast.work:
        lines += _cost(forecast)
    return "\n".join(lines)


def _runs(plan: Plan, forecast: Forecast) -> list[str]:
    rows, all_to_train, all_reused = [], 0, 0
    for name in (dataset.name for dataset in plan.datasets):
        corpus = plan.corpora.get(name)
        splits = (corpus.folds or [corpus.splits])[0].values() if corpus else ()
        sizes = " / ".join(f"{split.rows:,}" for split in splits) or "not downloaded"
        to_train = sum(work.runs for work in forecast.work if work.dataset == name)
        reused = sum(len(cell.results) for cell in plan.cells if cell.spec.key.dataset == name)
        reused += sum(len(cell.finals) for cell in plan.derived_cells if cell.key.dataset == name)
        rows.append([name, sizes, f"{to_train:,}", f"{reused:,}"])
        all_to_train, all_reused = all_to_train + to_train, all_reused + reused
    titles = "rows in train / validation / test", "to train", "reused"
    columns = [Column("dataset"), *(Column(t, right=True) for t in titles)]
    table = [f"  {line}" for line in aligned(Table("", columns, rows))]
    return [*table, f"Runs: {all_to_train:,} to train, {all_reused:,} reused."]


def _pace(plan: Plan) -> list[str]:
    """What halving, confirmation, the leader's refit and the time limit mean for the study."""
    lines = []
    if plan.budget.halving and not all(row.is_one_step for row in plan.rows.values()):
        which = "trials and rows" if plan.budget.halving is True else "trials"
        lines.append(
            f"Halving: networks start on part of train, and only the better {which} go on."
        )
    if plan.confirms and len(plan.models) > 1 and any(_may_need_more(plan, n) for n in plan.rows):
        lines.append(
            "Confirmation: rows that seem to differ may then get more searches or seeds, beyond "
            "the forecast. --no-confirm leaves that out."
        )
    if can_refit := [cell for cell in plan.cells if cell.spec.can_refit]:
        lines += _refit(can_refit, plan.may_pause)
    if plan.options.time:
        lines.append(
            f"Time limit: {plan.options.time}, which --time sets. Cheap rows run first, and the "
            "same command goes on where this one pauses."
        )
    return lines


def _refit(cells: list[Cell], may_pause: bool) -> list[str]:
    if may_pause and all(cell.wants_refits for cell in cells):
        return [
            "With validation: each quick row is trained once more with those rows too, as any may "
            "lead at a pause."
        ]
    if all(cell.complete for cell in cells) and any(cell.wants_refits for cell in cells):
        return []  # that is the work which is left, and it has been announced
    return [
        "With validation: a quick leader is then trained once more with those rows too, beyond "
        "the forecast."
    ]


def _may_need_more(plan: Plan, name: str) -> bool:
    row, space = plan.rows[name], plan.study.spaces[name]
    is_searched = space and plan.budget.trials > 1 and not plan.fixes_searches
    is_exact = row.deterministic and size(space) <= plan.budget.trials
    return row.model.may_fail or bool(is_searched and not is_exact)


def _spaces(plan: Plan) -> list[str]:
    """Each search space once, with its rows, and the study's ranges that do not apply to some."""
    rows: dict[str, list[str]] = {}
    withheld: dict[str, list[str]] = {}
    for name, row in plan.rows.items():
        if not isinstance(row.model, LearnsNothing):
            rows.setdefault(in_words(describe(plan.study.spaces[name])), []).append(name)
        for setting in plan.study.withheld_settings(name):
            withheld.setdefault(setting, []).append(name)
    return [
        "Search spaces:",
        *(f"  {', '.join(names)}: {space}" for space, names in rows.items()),
        *(
            f"The study's range for {setting} leaves out the default of {listed(names)}, so it "
            "does not apply there. To search it anyway, use Row(model, space={...})."
            for setting, names in withheld.items()
        ),
    ]


def _unavailable(plan: Plan) -> list[str]:
    models: dict[str, list[str]] = {}
    for name, reason in plan.unavailable.items():
        models.setdefault(reason, []).append(name)
    return [f"Left as dashes: {', '.join(names)}. {reason}" for reason, names in models.items()]


def _cut_texts(plan: Plan) -> list[str]:
    lines = []
    for cell in plan.cells:
        limit = cell.spec.with_params({}).reading_limit()
        percentiles = cell.spec.corpus.splits["train"].length_percentiles
        if limit and (note := cut_note(percentiles, *limit)):
            lines.append(f"Note on {cell.spec.key.dataset}: {note}")
    return list(dict.fromkeys(lines))


def _remarks(plan: Plan) -> list[str]:
    """Each remark once, with the rows that it is about."""
    rows: dict[str, dict[str, None]] = {}
    for name in (name for name in plan.rows if name not in plan.unavailable):
        cells = [cell for cell in plan.cells if cell.spec.key.model == name]
        models = [cell.spec.with_params({}) for cell in cells]
        if plan.earlier:  # a searched setting may be why a stored trial is trained again
            models += [job.model for cell in cells for job in cell.waiting.values()]
        for model in models or [plan.rows[name].ablated]:
            obstacle = export_obstacle(model)
            no_export = [f"It will be scored, but not exported. {obstacle}"] if obstacle else []
            for remark in (*model.remarks(), *no_export):
                rows.setdefault(remark, {})[name] = None
    return [f"Note on {', '.join(names)}: {remark}" for remark, names in rows.items()]


def _confounds(plan: Plan) -> list[str]:
    grid, found = plan.study.grid, []
    described = {name: describe_row(plan, name) for name in grid}
    for dataset in plan.datasets:
        rows = {
            name: resolved_row(
                row, plan.study.rows[name].model.resolved(dataset.defaults()).settings()
            )
            for name, row in described.items()
        }
        found += confounds(grid, list(plan.study.factor_settings), rows)
    fix = "To hold a setting fixed, give it the same value in every row."
    return [*(f"Warning: {sentence}" for sentence in dict.fromkeys(found)), fix] if found else []


def _cache_growth(missing: list[MissingFeatures]) -> list[str]:
    if not missing:
        return []
    texts = sum(len(part.rows) for part in missing)
    amount = sum(len(n.rows) * n.featurizer.stored_bytes(n.split.mean_words) for n in missing)
    return [
        f"Cache: features of {plural(texts, 'text')} to compute, about {units.size(amount)} in "
        f"{cache.root()} (see `gele-ray cache`)."
    ]


def _cost(forecast: Forecast) -> list[str]:
    effort, wall = _worker_time(forecast.worker_seconds), units.duration(forecast.wall_seconds)
    if forecast.serial:
        effort = f"about {wall} on this machine (in this process)"
    elif forecast.knows_machines:
        pools = forecast.pools().items()
        workers = ", then ".join(f"{plural(n, 'worker')} with {share} each" for share, n in pools)
        where = "the cluster" if forecast.capacity.shared else "this machine"
        effort += f", about {wall} on {where} ({workers})"
    sources = forecast.timed_by
    bases = ", ".join(
        how + (f" for {plural(n, 'run')}" if len(sources) > 1 else "") for how, n in sources.items()
    )
    kept = forecast.plan.options.keep_weights != "none"
    unsized = kept and any(work.weight_bytes is None for work in forecast.work)
    lines = [
        f"Forecast: {effort}. Runs that stop early make it less.",
        f"  From {bases}.",
        f"Disk: about {units.size(forecast.results_bytes)} of results"
        + (", plus the models' weights." if unsized else "."),
    ]
    if forecast.wall_seconds >= LONG_SECONDS:
        lines.append(
            "To make it smaller: --max-train, --max-test and --max-epochs reduce the scale; "
            "--trials and --seeds the budget; --models and --datasets what is trained."
        )
    return lines


def _worker_time(seconds: float) -> str:
    if (hours := seconds / 3600) < 1:
        return f"{units.duration(seconds)} of work"
    return f"{hours:,.{0 if hours >= 10 else 1}f} worker-hours"
