"""Describes a study for its index, and keeps there the cells that this command did not touch."""

from dataclasses import replace
from itertools import product
from typing import Any

from gele_ray.common import paths
from gele_ray.common.hashing import digest
from gele_ray.data.corpus import REVISION as SPLIT_REVISION
from gele_ray.models.contract import Model
from gele_ray.models.derived import Derived
from gele_ray.models.spaces import describe
from gele_ray.results.own_metric import store_metric_values
from gele_ray.schedule.derived.kinds import is_deterministic, origin_of
from gele_ray.schedule.inputs import Inputs
from gele_ray.schedule.scope import Scope
from gele_ray.store.files import DamagedError
from gele_ray.store.folder import Folder
from gele_ray.store.index import CellEntry, CellKey, DatasetEntry, Factors, RowEntry, StudyIndex
from gele_ray.store.migrations.code import former_models
from gele_ray.store.runs import Runs
from gele_ray.store.studies import index_lock, read_study, write_study
from gele_ray.study.study import Study
from gele_ray.training.own_metric import function_of


def stored_index(folder: Folder, study: str) -> StudyIndex | None:
    try:
        return read_study(folder, study)
    except DamagedError:  # it is only an index of the runs, and this command writes it anew
        return None


def update_index(
    runs: Runs, scope: Scope, inputs: Inputs, entries: list[CellEntry], is_paused: bool
) -> None:
    # Another sweep may be writing the same index.
    with index_lock(runs.folder, f"studies/{scope.folder_name}"):
        old = stored_index(runs.folder, scope.folder_name)
        new = describe_study(scope, inputs, old)
        new = replace(new, paused_after=scope.limit.seconds if is_paused else None)
        new = _with_cells(new, entries, old, scope.study)
        if code := scope.study.metric_code:
            store_metric_values(runs, scope.folder_name, new, function_of(code))
        write_study(runs, scope.folder_name, new)


def _with_cells(
    new: StudyIndex, entries: list[CellEntry], old: StudyIndex | None, study: Study
) -> StudyIndex:
    finished, unfinished = {}, {}
    if old:
        rows = {
            name for name, row in old.models.items() if row.key in row_keys(study, name, new.metric)
        }
        datasets = {n for n, d in new.datasets.items() if d.key == old.datasets.get(n, d).key}
        # A cell goes if its row, the metric or the data has changed, or has left the study.
        finished, unfinished = (
            {cell.key: cell for cell in cells if cell.model in rows and cell.dataset in datasets}
            for cells in (old.cells, old.unfinished)
        )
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


def row_keys(study: Study, name: str, metric: str) -> list[str]:
    """Returns the keys that an index may hold this row under: current, and of older releases."""
    if name not in study.models:
        return []
    row = study.rows.get(name)
    former = former_models(row.ablated) if row else []
    return [describe_row(study, name, metric, model).key for model in (None, *former)]


def describe_study(scope: Scope, inputs: Inputs, old: StudyIndex | None) -> StudyIndex:
    """Builds the index without its cells. A dataset that was not read keeps its old entry."""
    study, options, datasets = scope.study, scope.options, {}
    for dataset in study.datasets:
        # Only reading finds the text columns, so a dataset that was not read keeps its old ones.
        info = {key: value for key, value in vars(dataset.info()).items() if key != "text_columns"}
        entry = replace((old and old.datasets.get(dataset.name)) or DatasetEntry(**info), **info)
        if corpus := inputs.corpora.get(dataset.name):
            content = {name: [s.fingerprint, s.numbering] for name, s in corpus.splits.items()}
            folds = [[split.fingerprint for split in fold.values()] for fold in corpus.folds]
            classes = list(corpus.splits["train"].labels)
            order = [] if classes == sorted(classes) else [classes]  # so that stored keys stay
            order += filter(None, [corpus.splits["train"].order])
            entry = replace(
                entry,
                **vars(corpus),
                source=inputs.sources[dataset.name],
                split_revision=SPLIT_REVISION,
                key=digest(content, dataset.defaults(), *folds, *order),
            )
        datasets[dataset.name] = entry
    models = {name: describe_row(study, name, inputs.metric) for name in study.models}
    for name, reason in inputs.unavailable.items():
        models[name] = replace(models[name], unavailable=reason)
    margin = options.margin or study.margin
    return StudyIndex(
        name=scope.name,
        scale=options.scale,
        metric=inputs.metric,
        metric_code=study.metric_code.key() if study.metric_code else None,
        comparisons=study.pairs,
        factors=Factors(list(study.factor_settings), study.grid),
        models=models,
        datasets=datasets,
        margin=margin and margin / 100,
        max_latency=scope.max_latency,
        leader=study.leader,
        has_texts=not options.no_texts,
    )


def describe_row(study: Study, name: str, metric: str, model: Model | None = None) -> RowEntry:
    about: dict[str, Any]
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
        extras = [
            (member, describe_row(study, member, metric).key) for member in study.members_of(name)
        ]
    extras += [study.metric_code.key()] if study.metric_code else []
    settings, code = declared.hashed_settings(without=unused), declared.code_keys()
    hashed = declared.family, declared.revision, settings, code, origin, space, metric
    return RowEntry(
        **about,
        family=declared.family,
        settings=settings,
        unused=sorted(unused),
        space=space,
        pretrained=origin,
        code=code,
        unavailable=None,
        key=digest(*hashed, *extras),
    )
