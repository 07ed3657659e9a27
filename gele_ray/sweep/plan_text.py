"""The plan in words, as it is printed before anything is downloaded or trained."""

from dataclasses import dataclass

from gele_ray import cache, units
from gele_ray.data.dataset import Dataset
from gele_ray.data.inspection import cut_note
from gele_ray.report.table import Column, Table
from gele_ray.report.text import aligned
from gele_ray.spaces import size
from gele_ray.stats.metrics import metric_title
from gele_ray.study import model_of, space_of
from gele_ray.sweep import cost
from gele_ray.sweep.plan import Plan
from gele_ray.sweep.preparation import Need
from gele_ray.sweep.record import changes
from gele_ray.sweep.resources import Capacity
from gele_ray.units import plural

LONG_SECONDS = 12 * 3600


@dataclass
class _Work:
    rows: str
    to_train: int = 0
    reused: int = 0
    flops: float = 0


def describe_plan(plan: Plan, needs: list[Need], capacity: Capacity | None, where: str) -> str:
    budget, cells = plan.budget, len(plan.models) * len(plan.datasets)
    tuned = budget.trials and any(space_of(plan.study, name) for name in plan.models)
    lines = [
        f"Study {plan.folder_name}: {plural(len(plan.models), 'model')} x "
        f"{plural(len(plan.datasets), 'dataset')} = {plural(cells, 'cell')}, each with "
        f"{plural(budget.trials, 'trial') if tuned else 'no search'} and "
        f"{plural(budget.seeds, 'seed')}, on {metric_title(plan.study.metric)}."
    ]
    work = {dataset.name: _work(plan, dataset) for dataset in plan.datasets}
    columns = [Column("dataset"), *(Column(t, right=True) for t in ("rows", "to train", "reused"))]
    rows = [[name, w.rows, f"{w.to_train:,}", f"{w.reused:,}"] for name, w in work.items()]
    lines += [f"  {line}" for line in aligned(Table("", columns, rows))]
    to_train, reused = sum(w.to_train for w in work.values()), sum(w.reused for w in work.values())
    lines.append(f"Runs: {to_train:,} to train, {reused:,} reused.")

    for name, downloads in {**plan.downloads, **plan.model_downloads}.items():
        sizes = [download.size for download in downloads]
        amount = "size unknown" if None in sizes else units.size(sum(filter(None, sizes)))
        lines.append(f"Download: {name}, {amount}.")
    lines += _unavailable(plan) + _cache_growth(needs)
    lines += [f"Note on {name}: {note}" for name, c in plan.corpora.items() for note in c.notes]
    lines += [*_cut_texts(plan), *changes(plan)]
    lines += [f"Training again: {reason}." for reason in plan.runs.damaged.values()]
    if to_train:
        flops = sum(w.flops for w in work.values())
        flops += sum(len(n.rows) * n.featurizer.flops(n.split.mean_words) for n in needs)
        lines += _cost(plan, flops, to_train, capacity, where)
    return "\n".join(lines)


def _work(plan: Plan, dataset: Dataset) -> _Work:
    facts, corpus = dataset.facts(), plan.corpora.get(dataset.name)
    if corpus:
        work = _Work(" / ".join(f"{split.rows:,}" for split in corpus.splits.values()))
        rows, words = corpus.splits["train"].rows, corpus.splits["train"].mean_words
    else:
        work = _Work("not downloaded")
        rows, words = facts.published_rows["train"], facts.typical_words
        rows = min(rows, plan.options.max_train or rows)
    cells = {cell.spec.name: cell for cell in plan.cells if cell.spec.dataset == dataset.name}
    for name in plan.models:
        if name in cells:
            model, runs = cells[name].spec.with_params({}), cells[name].runs_left
            work.reused += len(cells[name].results)
        elif name not in plan.unavailable:  # it waits for a download, so its runs have no ids yet
            model = model_of(plan.study, name).resolved(dataset.defaults())
            model = model.capped(plan.options.max_epochs)
            runs = plan.budget.seeds + int(
                min(plan.budget.trials, size(space_of(plan.study, name)))
            )
        else:
            continue
        work.to_train += runs
        work.flops += runs * cost.training_flops(model, rows, words)
    return work


def _unavailable(plan: Plan) -> list[str]:
    models: dict[str, list[str]] = {}
    for name, reason in plan.unavailable.items():
        models.setdefault(reason, []).append(name)
    return [f"Left as dashes: {', '.join(names)}. {reason}" for reason, names in models.items()]


def _cut_texts(plan: Plan) -> list[str]:
    lines = []
    for cell in plan.cells:
        limit = cell.spec.with_params({}).settings().get("max_length")
        percentiles = cell.spec.corpus.splits["train"].length_percentiles
        if isinstance(limit, int) and (note := cut_note(percentiles, limit)):
            lines.append(f"Note on {cell.spec.dataset}: {note}")
    return list(dict.fromkeys(lines))


def _cache_growth(needs: list[Need]) -> list[str]:
    if not needs:
        return []
    texts = sum(len(need.rows) for need in needs)
    amount = sum(len(n.rows) * n.featurizer.stored_bytes(n.split.mean_words) for n in needs)
    return [
        f"Cache: features of {plural(texts, 'text')} to compute, about {units.size(amount)} in "
        f"{cache.root()} (see `gele-ray cache`)."
    ]


def _cost(plan: Plan, flops: float, runs: int, capacity: Capacity | None, where: str) -> list[str]:
    core_seconds = flops / cost.CORE_FLOPS
    if capacity is None:
        return [
            f"Cost: roughly {units.duration(core_seconds)} of one CPU core, if no run stops early."
        ]
    uses_gpu = any(model_of(plan.study, name).uses_gpu for name in plan.models)
    share = capacity.share(uses_gpu, plan.options)
    workers = min(capacity.workers(share), runs)
    seconds = cost.START_SECONDS + cost.seconds(flops, share, workers)
    lines = [
        f"Cost: roughly {units.duration(seconds)} on {where} ({plural(workers, 'worker')} with "
        f"{share} each), if no run stops early."
    ]
    if seconds >= LONG_SECONDS:
        lines.append(
            "To make it smaller: --max-train, --max-test and --max-epochs reduce the scale; "
            "--trials and --seeds the budget; --models and --datasets the cells."
        )
    return lines
