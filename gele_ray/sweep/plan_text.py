"""The plan in words, as it is printed before anything is downloaded or trained."""

from collections.abc import Mapping

from gele_ray.common import cache, units
from gele_ray.common.units import listed, plural
from gele_ray.data.corpus import Corpus
from gele_ray.data.dataset import Dataset
from gele_ray.data.inspection import cut_note, lengths, percentiles
from gele_ray.encoders.known_encoders import ENGLISH_ONLY, MULTILINGUAL, MULTILINGUAL_MINILM
from gele_ray.features.languages import Languages
from gele_ray.models.contract import LearnsNothing, Model
from gele_ray.models.saved import export_obstacle
from gele_ray.models.spaces import describe, in_words, size
from gele_ray.report.formats import aligned
from gele_ray.report.table import Column, Table
from gele_ray.results.row_titles import resolved_row
from gele_ray.schedule.cell import Cell
from gele_ray.schedule.changes import changes
from gele_ray.schedule.cost.forecast import Forecast
from gele_ray.schedule.cost.work import Work
from gele_ray.schedule.schedule import Schedule
from gele_ray.schedule.scope import Scope
from gele_ray.schedule.study_index import describe_row
from gele_ray.stats.factors import confounds
from gele_ray.stats.metrics import metric_title
from gele_ray.stats.support import support_warnings
from gele_ray.study.row import Row
from gele_ray.study.study import Study
from gele_ray.training.feature_files import MissingFeatures, texts_for

LONG_SECONDS = 12 * 3600


def describe_plan(schedule: Schedule, forecast: Forecast) -> str:
    scope, inputs, budget = schedule.scope, schedule.inputs, schedule.scope.budget
    tuned = budget.trials and any(scope.study.spaces[name] for name in scope.rows)
    searches = f"{budget.searches} searches of " if budget.searches > 1 else ""
    tuning = f"{searches}up to {plural(budget.trials, 'trial')}" if tuned else "no search"
    folds = f", in each of {scope.folds} folds" if scope.folds else ""
    lines = [
        f"Study {scope.folder_name}: {plural(len(scope.models), 'model')} on "
        f"{plural(len(scope.datasets), 'dataset')}, compared on {metric_title(inputs.metric)}. "
        f"Each gets {tuning} and {plural(budget.seeds, 'seed')}{folds}.",
        *_runs(schedule, forecast.work),
        *(_pace(scope, schedule.cells, schedule.may_pause) if schedule.has_work else []),
        *(_spaces(scope.study, scope.rows) if tuned else []),
        *_plugins(scope, bool(tuned)),
    ]
    for name, downloads in {**inputs.data_downloads, **inputs.model_downloads}.items():
        sizes = [download.size for download in downloads]
        amount = "size unknown" if None in sizes else units.size(sum(filter(None, sizes)))
        lines.append(f"Download: {name}, {amount}.")
    lines += [f"Before it can run: {reason}" for reason in inputs.not_public.values()]
    lines += _unavailable(inputs.unavailable) + _cache_growth(forecast.missing)
    lines += [f"Note on {name}: {note}" for name, c in inputs.corpora.items() for note in c.notes]
    for name, corpus in inputs.corpora.items():
        labels = {split: rows.labels for split, rows in corpus.splits.items()}
        lines += [f"Warning on {name}: {warning}" for warning in support_warnings(labels)]
    if schedule.has_work:
        rows = {name: row.model for name, row in scope.rows.items()}
        lines += language_lines(inputs.corpora, rows)
    lines += _cut_texts(schedule.cells) + _remarks(schedule)
    lines += _confounds(scope.study, scope.datasets, inputs.metric) + changes(schedule)
    lines += [f"Training again: {reason}." for reason in schedule.runs.damaged.values()]
    if schedule.has_work and not scope.options.no_texts:
        lines.append(
            "Test texts will be stored in the results and the report; --no-texts omits them."
        )
    if forecast.work:
        lines += _cost(forecast)
    return "\n".join(lines)


def _runs(schedule: Schedule, left: list[Work]) -> list[str]:
    rows, all_to_train, all_reused = [], 0, 0
    for name in (dataset.name for dataset in schedule.scope.datasets):
        corpus = schedule.inputs.corpora.get(name)
        splits = (corpus.folds or [corpus.splits])[0].values() if corpus else ()
        sizes = " / ".join(f"{split.rows:,}" for split in splits) or "not downloaded"
        to_train = sum(work.runs for work in left if work.dataset == name)
        reused = sum(len(cell.results) for cell in schedule.cells if cell.spec.key.dataset == name)
        reused += sum(len(c.finals) for c in schedule.derived_cells if c.key.dataset == name)
        rows.append([name, sizes, f"{to_train:,}", f"{reused:,}"])
        all_to_train, all_reused = all_to_train + to_train, all_reused + reused
    titles = "rows in train / validation / test", "to train", "reused"
    columns = [Column("dataset"), *(Column(t, right=True) for t in titles)]
    table = [f"  {line}" for line in aligned(Table("", columns, rows))]
    return [*table, f"Runs: {all_to_train:,} to train, {all_reused:,} reused."]


def _pace(scope: Scope, cells: list[Cell], may_pause: bool) -> list[str]:
    """What halving, confirmation, the leader's refit and the time limit mean for the study."""
    lines = []
    if scope.budget.halving and not all(row.is_one_step for row in scope.rows.values()):
        which = "trials and models" if scope.budget.halving is True else "trials"
        lines.append(
            f"Halving: networks are tried on part of train first, and the better {which} go on."
        )
    may_need_more = any(_may_need_more(scope, name) for name in scope.rows)
    if scope.confirms and len(scope.models) > 1 and may_need_more:
        lines.append(
            "Confirmation: models that seem to differ may then get more searches or seeds, beyond "
            "the forecast. --no-confirm leaves that out."
        )
    if can_refit := [cell for cell in cells if cell.spec.can_refit]:
        lines += _refit(can_refit, may_pause)
    if scope.options.time:
        lines.append(
            f"Time limit: {scope.options.time}, which --time sets. Cheap models run first, a model "
            "that cannot finish is put off, and the same command goes on where this one pauses."
        )
    return lines


def _plugins(scope: Scope, tuned: bool) -> list[str]:
    """What the study's sampler, scheduler and callbacks mean for it."""
    lines = []
    if tuned and (sampler := scope.budget.sampler):
        lines.append(f"Sampler: {sampler.name}, unless a space is small enough to try whole.")
    if tuned and (scheduler := scope.budget.scheduler):
        lines.append(
            f"Scheduler: {scheduler.name} may stop a network's trials, but no final run. Which it "
            "stops depends on timing, so a fresh sweep of this study may choose other settings."
        )
    if callbacks := scope.study.callbacks:
        names = listed(type(callback).__name__ for callback in callbacks)
        lines.append(
            f"Callbacks: {names} will not be called, as --executor serial starts no Ray."
            if scope.options.executor == "serial"
            else f"Callbacks: {names} will hear of each run that is trained now. Tune's files go "
            f"to {scope.tune_folder.shown}."
        )
    return lines


def _refit(cells: list[Cell], may_pause: bool) -> list[str]:
    if may_pause and all(cell.wants_refits for cell in cells):
        return [
            "With validation: each quick model is trained once more with the validation rows too, "
            "as any may be the best when the time is up."
        ]
    if all(cell.complete for cell in cells) and any(cell.wants_refits for cell in cells):
        return []  # that is the work which is left, and it has been announced
    return [
        "With validation: if the best model is quick, it is then trained once more with the "
        "validation rows too, beyond the forecast."
    ]


def _may_need_more(scope: Scope, name: str) -> bool:
    row, space = scope.rows[name], scope.study.spaces[name]
    is_searched = space and scope.budget.trials > 1 and not scope.fixes_searches
    is_exact = row.deterministic and size(space) <= scope.budget.trials
    return row.model.may_fail or bool(is_searched and not is_exact)


def _spaces(study: Study, trained: Mapping[str, Row]) -> list[str]:
    """Each search space once, with its rows, and the study's ranges that do not apply to some."""
    rows: dict[str, list[str]] = {}
    withheld: dict[str, list[str]] = {}
    for name, row in trained.items():
        if not isinstance(row.model, LearnsNothing):
            rows.setdefault(in_words(describe(study.spaces[name])), []).append(name)
        for setting in study.withheld_settings(name):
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


def _unavailable(reasons: Mapping[str, str]) -> list[str]:
    models: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        models.setdefault(reason, []).append(name)
    return [f"Left as dashes: {', '.join(names)}. {reason}" for reason, names in models.items()]


def language_lines(corpora: Mapping[str, Corpus], rows: Mapping[str, Model]) -> list[str]:
    """A line for each dataset, if some row has an encoder whose languages are known."""
    encoders = {name: model.settings().get("encoder") for name, model in rows.items()}
    english = ", ".join(name for name, used in encoders.items() if used in ENGLISH_ONLY)
    multilingual = ", ".join(name for name, used in encoders.items() if used in MULTILINGUAL)
    if not english and not multilingual:
        return []
    lines = []
    for dataset, corpus in corpora.items():
        languages = Languages.of(corpus)
        line = f"Language of {dataset}: {languages}."
        if languages.has_foreign and english:
            line += f" Trained on English alone: {english}."
        if languages.has_foreign and multilingual:
            line += f" Multilingual: {multilingual}."
        elif languages.has_foreign:
            line += f" For other languages, use the encoder {MULTILINGUAL_MINILM}."
        lines.append(line)
    return lines


def _cut_texts(cells: list[Cell]) -> list[str]:
    lines = []
    for cell in cells:
        model, train = cell.spec.with_params({}), cell.spec.corpus.splits["train"]
        limit, sizes = model.reading_limit(), train.length_percentiles
        if limit and cut_note(sizes, *limit) and (featurizer := model.text_featurizer()).apart:
            sizes = percentiles(lengths(cache.read_table(texts_for(featurizer, train).texts_file)))
        if limit and (note := cut_note(sizes, *limit)):
            lines.append(f"Note on {cell.spec.key.dataset}: {note}")
    return list(dict.fromkeys(lines))


def _remarks(schedule: Schedule) -> list[str]:
    """Each remark once, with the rows that it is about."""
    rows: dict[str, dict[str, None]] = {}
    for name, row in schedule.scope.rows.items():
        if name in schedule.inputs.unavailable:
            continue
        cells = [cell for cell in schedule.cells if cell.spec.key.model == name]
        models = [cell.spec.with_params({}) for cell in cells]
        if schedule.earlier:  # a searched setting may be why a stored trial is trained again
            models += [job.model for cell in cells for job in cell.waiting.values()]
        for model in models or [row.ablated]:
            obstacle = export_obstacle(model)
            no_export = [f"It will be scored, but not exported. {obstacle}"] if obstacle else []
            for remark in (*model.input_remarks(), *model.remarks(), *no_export):
                rows.setdefault(remark, {})[name] = None
    return [f"Note on {', '.join(names)}: {remark}" for remark, names in rows.items()]


def _confounds(study: Study, datasets: list[Dataset], metric: str) -> list[str]:
    grid, found = study.grid, []
    described = {name: describe_row(study, name, metric) for name in grid}
    for dataset in datasets:
        rows = {
            name: resolved_row(row, study.rows[name].model.resolved(dataset.defaults()).settings())
            for name, row in described.items()
        }
        found += confounds(grid, list(study.factor_settings), rows)
    fix = "To hold a setting fixed, give it the same value in every model."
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
        where = "in this process" if forecast.in_this_process else "without Ray"
        effort = f"about {wall} on this machine ({where})"
    elif forecast.knows_machines:
        pools = forecast.pools().items()
        workers = ", then ".join(f"{plural(n, 'worker')} with {share} each" for share, n in pools)
        where = "the cluster" if forecast.capacity.shared else "this machine"
        effort += f", about {wall} on {where} ({workers})"
    limit = forecast.scope.limit
    if forecast.wall_seconds > limit.seconds:
        effort = f"this command pauses after {limit}. The whole study is {effort}"
    sources = forecast.timed_by
    bases = ", ".join(
        how + (f" for {plural(n, 'run')}" if len(sources) > 1 else "") for how, n in sources.items()
    )
    kept = forecast.scope.options.keep_weights != "none"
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
