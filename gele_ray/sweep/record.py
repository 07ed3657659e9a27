"""Brings a study's folder up to date, keeping the cells that this command did not touch."""

from dataclasses import asdict
from typing import Any

import numpy as np
import pyarrow.compute as pc

from gele_ray import cache
from gele_ray.hashing import digest
from gele_ray.spaces import describe
from gele_ray.store.folder import to_parquet
from gele_ray.store.studies import write_study
from gele_ray.study import comparisons_of, factors_of, grid_of, model_of, space_of
from gele_ray.sweep.plan import Plan

EXAMPLES, EXAMPLE_BYTES = 500, 300


def record_study(plan: Plan) -> None:
    old = plan.stored_study() or {"models": {}, "datasets": {}, "cells": [], "unfinished": []}
    study = _describe_study(plan, old)

    def still_holds(cell: dict[str, Any]) -> bool:
        """Not if its row, the metric or the data has changed since, or is gone from the study."""
        return all(
            name in study[group] and old[group][name].get("key") == study[group][name].get("key")
            for group, name in (("models", cell["model"]), ("datasets", cell["dataset"]))
        )

    groups = {
        group: {(cell["dataset"], cell["model"]): cell for cell in old[group] if still_holds(cell)}
        for group in ("cells", "unfinished")
    }
    for cell in plan.cells:
        place, entry = (cell.spec.dataset, cell.spec.name), cell.record()
        groups["unfinished"].pop(place, None)
        earlier = groups["cells"].get(place)
        if earlier and earlier["search_key"] != entry["search_key"]:
            del groups["cells"][place]
        groups["cells" if cell.complete else "unfinished"][place] = entry
    order = [(dataset, model) for dataset in study["datasets"] for model in study["models"]]
    for group, cells in groups.items():
        study[group] = [cells[place] for place in order if place in cells]
    write_study(plan.runs, plan.folder_name, study)


def changes(plan: Plan) -> list[str]:
    """Why cells that the study's folder has as finished will be trained again."""
    if (old := plan.stored_study()) is None:
        return []
    new, lines = _describe_study(plan, old), []
    finished = {(cell["dataset"], cell["model"]) for cell in old["cells"]}
    for cell in plan.cells:
        dataset, name = cell.spec.dataset, cell.spec.name
        if not cell.waiting or (dataset, name) not in finished:
            continue
        before, now = old["models"][name], new["models"][name]
        differing = sorted(
            k
            for k in {*before["settings"], *now["settings"]}
            if before["settings"].get(k) != now["settings"].get(k)
        )
        causes = {
            "its code": before["code"] != now["code"],
            f"its {', '.join(differing)}": differing,
            "its search space": before["space"] != now["space"],
            "its pretrained files": before["pretrained"] != now["pretrained"],
            "the metric": old["metric"] != new["metric"],
            f"the data of {dataset}": old["datasets"][dataset]["key"]
            != new["datasets"][dataset]["key"],
        }
        if changed := [cause for cause, holds in causes.items() if holds]:
            lines.append(f"Training {name} again: {' and '.join(changed)} changed.")
    return list(dict.fromkeys(lines))


def record_examples(plan: Plan) -> None:
    """Some short test texts of each public dataset, for tables that quote one."""
    for dataset in plan.datasets:
        if dataset.facts().quotable and (corpus := plan.corpora.get(dataset.name)):
            test = corpus.splits["test"]
            rows = cache.read_table(test.labels_file).select(["example"])
            rows = rows.append_column("text", cache.read_table(test.texts_file)["text"])
            shortest = np.argsort(
                np.maximum(pc.binary_length(rows["text"]), EXAMPLE_BYTES), stable=True
            )
            kept = np.isin(np.arange(len(rows)), shortest[:EXAMPLES])
            name = f"studies/{plan.folder_name}/examples/{dataset.name}.parquet"
            plan.runs.folder.write(name, to_parquet(rows.filter(kept)))


def _describe_study(plan: Plan, old: dict[str, Any]) -> dict[str, Any]:
    study = plan.study
    datasets = {}
    for dataset in study.datasets:
        about = {**old["datasets"].get(dataset.name, {}), **asdict(dataset.facts())}
        if corpus := plan.corpora.get(dataset.name):
            content = {name: [s.fingerprint, s.numbering] for name, s in corpus.splits.items()}
            about.update(asdict(corpus), key=digest(content, dataset.defaults()))
        datasets[dataset.name] = about
    return {
        "name": plan.name,
        "scale": plan.options.scale,
        "metric": study.metric,
        "comparisons": comparisons_of(study),
        "factors": {"names": list(factors_of(study)), "levels": grid_of(study)},
        "models": {name: _describe_row(plan, name) for name in study.models},
        "datasets": datasets,
    }


def _describe_row(plan: Plan, name: str) -> dict[str, Any]:
    model, space = model_of(plan.study, name), describe(space_of(plan.study, name))
    settings = model.hashed_settings(without=model.unused_settings())
    source = model.source()
    pretrained = source.title if source else None
    return {
        "pretrained": pretrained,
        "code": model.code_keys(),
        "unavailable": plan.unavailable.get(name),
        "family": model.family,
        "settings": settings,
        "space": space,
        "deterministic": model.deterministic,
        "key": digest(
            model.family,
            model.revision,
            settings,
            model.code_keys(),
            pretrained,
            space,
            plan.study.metric,
        ),
    }
