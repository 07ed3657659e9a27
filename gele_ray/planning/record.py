"""Brings a study's folder up to date, keeping the cells that this command did not touch."""

from dataclasses import replace
from itertools import product
from typing import Any

from gele_ray.common import paths
from gele_ray.common.hashing import digest
from gele_ray.data.corpus import REVISION as SPLIT_REVISION
from gele_ray.derived.kinds import is_deterministic, origin_of
from gele_ray.models.contract import Model
from gele_ray.models.derived import Derived
from gele_ray.models.spaces import describe
from gele_ray.planning.plan import Plan
from gele_ray.store.index import CellEntry, CellKey, DatasetEntry, Factors, RowEntry, StudyIndex
from gele_ray.store.index_lock import index_lock
from gele_ray.store.migrations.code import former_models
from gele_ray.store.studies import write_study


def record_study(plan: Plan) -> None:
    # Another sweep may be writing the same index.
    with index_lock(plan.runs.folder, f"studies/{plan.folder_name}"):
        write_study(plan.runs, plan.folder_name, _merged(plan))


def _merged(plan: Plan) -> StudyIndex:
    old = plan.stored_study()
    new = describe_study(plan, old)
    finished, unfinished = {}, {}
    if old:
        rows = {name for name, row in old.models.items() if row.key in row_keys(plan, name)}
        datasets = {n for n, d in new.datasets.items() if d.key == old.datasets.get(n, d).key}
        # A cell goes if its row, the metric or the data has changed, or has left the study.
        finished, unfinished = (
            {cell.key: cell for cell in cells if cell.model in rows and cell.dataset in datasets}
            for cells in (old.cells, old.unfinished)
        )
    entries = [cell.entry() for cell in plan.cells] + [c.entry() for c in plan.derived_cells]
    planned = {entry.key for entry in entries}
    swept = {key[:2] for key in planned}
    # Like its seeds, a row's searches are the latest that were asked for.
    for cells in (finished, unfinished):
        for key in [key for key in cells if key[:2] in swept and key not in planned]:
            del cells[key]
    for entry in entries:
        unfinished.pop(entry.key, None)
        if finished.get(entry.key, entry).search_key != entry.search_key:
            del finished[entry.key]
        (unfinished if entry.outcome == "paused" else finished)[entry.key] = entry
    order = {place: n for n, place in enumerate(product(new.datasets, new.models))}

    def in_order(cells: dict[CellKey, CellEntry]) -> list[CellEntry]:
        return sorted(cells.values(), key=lambda c: (order[c.dataset, c.model], c.search, c.fold))

    models = dict(new.models)
    for cell in (*finished.values(), *unfinished.values()):
        if not all(models[member].deterministic for member in cell.members):
            models[cell.model] = replace(models[cell.model], deterministic=False)
    return replace(new, models=models, cells=in_order(finished), unfinished=in_order(unfinished))


def row_keys(plan: Plan, name: str) -> list[str]:
    """Returns the keys that an index may hold this row under: current, and of older releases."""
    if name not in plan.study.models:
        return []
    row = plan.study.rows.get(name)
    former = former_models(row.ablated) if row else []
    return [describe_row(plan, name, model).key for model in (None, *former)]


def describe_study(plan: Plan, old: StudyIndex | None) -> StudyIndex:
    """Builds the index without its cells. A dataset that was not read keeps its old entry."""
    study, datasets = plan.study, {}
    for dataset in study.datasets:
        # Only reading finds the text columns, so a dataset that was not read keeps its old ones.
        info = {key: value for key, value in vars(dataset.info()).items() if key != "text_columns"}
        entry = replace((old and old.datasets.get(dataset.name)) or DatasetEntry(**info), **info)
        if corpus := plan.corpora.get(dataset.name):
            content = {name: [s.fingerprint, s.numbering] for name, s in corpus.splits.items()}
            folds = [[split.fingerprint for split in fold.values()] for fold in corpus.folds]
            classes = list(corpus.splits["train"].labels)
            order = [] if classes == sorted(classes) else [classes]  # so that stored keys stay
            entry = replace(
                entry,
                **vars(corpus),
                source=plan.sources[dataset.name],
                split_revision=SPLIT_REVISION,
                key=digest(content, dataset.defaults(), *folds, *order),
            )
        datasets[dataset.name] = entry
    margin = plan.options.margin or study.margin
    return StudyIndex(
        name=plan.name,
        scale=plan.options.scale,
        metric=plan.metric,
        comparisons=study.pairs,
        factors=Factors(list(study.factor_settings), study.grid),
        models={name: describe_row(plan, name) for name in study.models},
        datasets=datasets,
        margin=margin and margin / 100,
        has_texts=not plan.options.no_texts,
        paused_after=plan.options.time.seconds if plan.is_paused and plan.options.time else None,
    )


def describe_row(plan: Plan, name: str, model: Model | None = None) -> RowEntry:
    study, about = plan.study, dict[str, Any]()
    if row := study.rows.get(name):
        declared: Model | Derived = (model := model or row.ablated)
        unused, space, source = (
            model.unused_settings(),
            describe(study.spaces[name]),
            model.source(),
        )
        origin = paths.original(source.title) if source else None
        about = {"kind": "trained", "deterministic": row.deterministic, "may_fail": model.may_fail}
        about |= row.data_settings()
        extras: list[Any] = [row.train_rows] if row.train_rows else []
        extras += [row.adapt] if row.adapt else []
    else:
        declared, unused, space, origin = study.derived[name], set(), {}, origin_of(study, name)
        about = {"kind": study.derived[name].kind, "deterministic": is_deterministic(study, name)}
        extras = [(member, describe_row(plan, member).key) for member in study.members_of(name)]
    settings, code = declared.hashed_settings(without=unused), declared.code_keys()
    hashed = declared.family, declared.revision, settings, code, origin, space, plan.metric
    return RowEntry(
        **about,
        family=declared.family,
        settings=settings,
        unused=sorted(unused),
        space=space,
        pretrained=origin,
        code=code,
        unavailable=plan.unavailable.get(name),
        key=digest(*hashed, *extras),
    )
