"""Puts a study's report together, and writes it with its tables and figures."""

import base64
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from hashlib import sha256

from matplotlib.figure import Figure

from gele_ray import __version__
from gele_ray.common import checksums
from gele_ray.common.hashing import digest
from gele_ray.report import recommendation, summary
from gele_ray.report.across_datasets import ranks_figure, ranks_table
from gele_ray.report.export_command import export_command
from gele_ray.report.figures import canvas, outcomes, outlook, training
from gele_ray.report.formats.files import table_files, write_files
from gele_ray.report.formats.latex import latex_paragraph
from gele_ray.report.formats.table import Table
from gele_ray.report.formats.text import escape_markdown
from gele_ray.report.methods import methods_paragraph
from gele_ray.report.outlook import Outlook
from gele_ray.report.page.appendix import appendix, lost_runs
from gele_ray.report.page.confusion import MOST_CLASSES, Confusion
from gele_ray.report.page.errors import error_tables
from gele_ray.report.page.searches import SearchSection
from gele_ray.report.page.templates import template
from gele_ray.report.replication import replication_table
from gele_ray.report.scores import score_table
from gele_ray.report.searches import searches_table
from gele_ray.report.train_sizes import train_size_figure, train_size_table
from gele_ray.report.verdict_tables import effect_table, interaction_table, verdict_table
from gele_ray.results.comparisons import Comparisons
from gele_ray.stats.metrics import metric_title

REVISION = 4  # raise it when the same runs would give another report
PAGE = "report.html"
CONTENTS = "report.json"  # which runs the report shows, and the checksums of its files


def report_files(
    study: Comparisons, figure_files: bool = False, replication: bool = False
) -> dict[str, bytes | None]:
    """Returns the page and the tables by name; with `figure_files`, PDFs and PNGs too. A file that
    this study has no use for is None."""
    tables, files = _tables(study, replication), dict[str, bytes | None]()
    for name, table in tables.items():
        files |= table_files(table, name, study.results.name)
    methods = methods_paragraph(study)
    for ending, escape in {"md": escape_markdown, "tex": latex_paragraph}.items():
        files[f"methods.{ending}"] = f"{escape(methods)}\n".encode() if methods else None
    outlooks, images = {dataset: Outlook(study, dataset) for dataset in study.results.datasets}, {}
    with canvas.styled():
        for name, draw in _drawings(study, outlooks).items():
            figure = draw()
            if figure:
                images[name] = base64.b64encode(canvas.render(figure, "svg")).decode()
            for form in ("pdf", "png"):
                wanted = figure and figure_files and canvas.render(figure, form)
                files[f"figures/{name}.{form}"] = wanted or None
    files[PAGE] = _page(study, tables, outlooks, images, methods).encode()
    return files


def partial_page(study: Comparisons) -> str:
    """Returns the page of a running sweep. It has no figures, which take most of a page's time."""
    outlooks = {dataset: Outlook(study, dataset) for dataset in study.results.datasets}
    return _page(study, _tables(study), outlooks, {}, None, is_partial=True)


def _tables(study: Comparisons, replication: bool = False) -> dict[str, Table | None]:
    results = study.results
    return {
        "recommendation": recommendation.recommendation_table(study),
        "train_sizes": train_size_table(study),
        "scores": score_table(study),
        "ranks": ranks_table(results),
        "verdicts": verdict_table(study),
        "effects": effect_table(study),
        "interactions": interaction_table(study),
        "searches": searches_table(results),
        "replication": replication_table(study.verdicts, study.tests) if replication else None,
    }


def _drawings(
    study: Comparisons, outlooks: dict[str, Outlook]
) -> dict[str, Callable[[], Figure | None]]:
    results = study.results
    analyses = [found.splits["test"] for found in outlooks.values() if "test" in found.splits]
    return {
        "speed": partial(outcomes.speed_and_size, results),
        "train_sizes": partial(train_size_figure, study),
        "ranks": partial(ranks_figure, results),
        "differences": partial(outcomes.differences, results, study.verdicts),
        "effects": partial(outcomes.differences, results, study.effects),
        "coverage": partial(outlook.coverage, study, analyses),
        "over_time": partial(outlook.over_time, study, analyses),
        "domains": partial(outcomes.domains, results),
        "learning_curves": partial(training.learning_curves, results),
        "tuning_budget": partial(training.tuning_budget, results, study.searches),
        "importance": partial(training.importances, results, study.searches),
        "cost": partial(outcomes.cost, results),
    }


def _page(
    study: Comparisons,
    tables: dict[str, Table | None],
    outlooks: dict[str, Outlook],
    images: dict[str, str],
    methods: str | None,
    is_partial: bool = False,
) -> str:
    results = study.results
    datasets = [
        {
            "title": results.title(dataset),
            "headline": recommendation.headline(study, dataset),
            "statements": summary.statements(study, outlooks[dataset], dataset),
            "export": export_command(study, dataset, "RESULTS"),  # a page is shared; a path is not
            "errors": error_tables(outlooks[dataset]),
            "outlook": outlooks[dataset].tables(),
            "confusions": _confusions(study, dataset),
        }
        for dataset in results.datasets
    ]
    finished = {cell.key for cell in results.index.cells}
    return template("report.html.jinja").render(
        is_partial=is_partial,
        name=results.index.name,
        metric=metric_title(results.metric),
        models=len(results.models),
        cells=len(results.models) * len(results.index.datasets),
        finished=sum(
            all(cell.key in finished for cell in cells) for cells in results.cells_by_place.values()
        ),
        methods=methods,
        used_tpe=any(cell.tpe_trials for cell in results.cells.values()),
        datasets=datasets,
        over_datasets=summary.over_datasets(results),
        searches=list(map(SearchSection.of, study.searches)),
        tables=_without_repeated_notes(tables),
        images=images,
        lost=lost_runs(results),
        appendix=appendix(results),
        version=__version__,
    )


def write_report(study: Comparisons, files: dict[str, bytes | None]) -> None:
    """Writes them into the study's folder."""
    hashes = {name: sha256(content).hexdigest() for name, content in files.items() if content}
    contents = checksums.to_json({"runs": _stamp(study), "sha256": hashes})
    home = study.results.folder.inside(f"studies/{study.results.name}")
    write_files({**files, CONTENTS: contents}, home)


def _without_repeated_notes(tables: dict[str, Table | None]) -> dict[str, Table | None]:
    """A table's file must stand by itself, but on the page each note is printed once."""
    said: set[str] = set()
    shown = dict(tables)
    for name, table in tables.items():
        if table:
            shown[name] = replace(table, notes=[note for note in table.notes if note not in said])
            said.update(table.notes)
    return shown


def refresh_report(study: Comparisons) -> None:
    """Writes the report into the results folder, unless an intact, current one is there."""
    folder, home = study.results.folder, f"studies/{study.results.name}"
    contents = checksums.from_json(folder.read(f"{home}/{CONTENTS}") or b"") or {}
    is_current = contents.get("runs") == _stamp(study) and all(
        sha256(folder.read(f"{home}/{name}") or b"").hexdigest() == expected
        for name, expected in contents["sha256"].items()
    )
    if not is_current:
        write_report(study, report_files(study))


def _stamp(study: Comparisons) -> str:
    results = study.results
    paths = results.runs["path"].to_list()
    return digest(__version__, REVISION, asdict(results.index), paths, results.metric, study.margin)


def _confusions(study: Comparisons, dataset: str) -> dict[str, dict[str, Confusion]]:
    """Returns the matrices by split and model, where they are small enough to read."""
    results, load = study.results, study.tests[dataset].load
    if results.index.datasets[dataset].multi_label or len(results.classes(dataset)) > MOST_CLASSES:
        return {}
    return {
        split: {
            m: Confusion.of(load(m)[split]) for m in results.scored(dataset) if split in load(m)
        }
        for split in results.test_splits(dataset)
    }
