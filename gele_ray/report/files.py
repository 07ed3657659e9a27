"""Puts a study's report together: its tables and figures as files, and its page."""

import base64
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import partial
from hashlib import sha256

from matplotlib.figure import Figure

from gele_ray import __version__
from gele_ray.common import checksums
from gele_ray.common.hashing import digest
from gele_ray.report.across_datasets import ranks_figure
from gele_ray.report.confusion import Confusion, has_a_matrix
from gele_ray.report.contents import Contents
from gele_ray.report.figures import canvas, confusion, outcomes, outlook, training
from gele_ray.report.formats.files import table_files, write_files
from gele_ray.report.formats.latex import latex_paragraph
from gele_ray.report.formats.text import escape_markdown
from gele_ray.report.methods import methods_paragraph
from gele_ray.report.page.build import PAGE, page_of
from gele_ray.report.references import references_in
from gele_ray.report.selection import EVERYTHING, Selection
from gele_ray.report.train_sizes import train_size_figure
from gele_ray.results.comparisons import Comparisons
from gele_ray.store.studies import safe_study_name

REVISION = 6  # raise it when the same runs would give another report
CONTENTS = "report.json"  # which runs the report shows, and the checksums of its files

Files = dict[str, bytes | None]


def report_files(
    study: Comparisons,
    figure_files: bool = False,
    replication: bool = False,
    selection: Selection = EVERYTHING,
) -> Files:
    """Returns the page and the tables by name; with `figure_files`, PDFs and PNGs too. A file that
    this study has no use for is None."""
    contents, files = Contents.of(study, selection, replication), Files()
    for name, table in contents.tables.items():
        files |= table_files(table, name, study.results.name)
    paragraph = methods_paragraph(study) or ""
    methods = list(filter(None, [paragraph, references_in(paragraph)]))
    for ending, escape in {"md": escape_markdown, "tex": latex_paragraph}.items():
        text = "\n\n".join(map(escape, methods))
        files[f"methods.{ending}"] = f"{text}\n".encode() if methods else None
    images = {}
    with canvas.styled():
        for name, draw in _drawings(contents).items():
            figure = draw()
            if figure:
                images[name] = base64.b64encode(canvas.render(figure, "svg")).decode()
            for form in ("pdf", "png"):
                wanted = figure and figure_files and canvas.render(figure, form)
                files[f"figures/{name}.{form}"] = wanted or None
        for name, figure in _confusion_figures(contents) if figure_files else ():
            files[f"figures/{name}.pdf"] = canvas.render(figure, "pdf")
    files[PAGE] = page_of(contents, images, methods).encode()
    return files


def _drawings(contents: Contents) -> dict[str, Callable[[], Figure | None]]:
    study, results = contents.study, contents.study.results
    analyses = [o.splits["test"] for o in contents.outlooks.values() if "test" in o.splits]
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


def _confusion_figures(contents: Contents) -> Iterator[tuple[str, Figure]]:
    """One for each test split of each dataset's leader, or of the rows that were asked for."""
    results = contents.study.results
    for dataset, found in contents.outlooks.items():
        if not has_a_matrix(results.index.datasets[dataset].task, confusion.MOST_CLASSES):
            continue
        for model in found.analysed if contents.selection.errors_of else found.analysed[:1]:
            for split, predictions in contents.study.tests[dataset].load(model).items():
                parts = [*[dataset] * (len(results.datasets) > 1), model, split]
                name = safe_study_name(whole := "_".join(["confusion", *parts]))
                name += "" if name == whole else f"-{digest(whole)[:6]}"
                title = f"{model} on {split}{results.where(dataset).replace(' on ', ' of ', 1)}"
                yield name, confusion.confusion_figure(Confusion.of(predictions), title)


def write_report(study: Comparisons, files: Files, selection: Selection = EVERYTHING) -> None:
    """Writes them into the study's folder, in place of the earlier report's."""
    home = study.results.folder.inside(f"studies/{study.results.name}")
    drawn = (f"figures/{name}" for name in home.written_at("figures"))
    listed = (checksums.from_json(home.read(CONTENTS) or b"") or {}).get("sha256", {})
    outdated = dict.fromkeys(name for name in drawn if name in listed)
    hashes = {name: sha256(content).hexdigest() for name, content in files.items() if content}
    contents = checksums.to_json({"runs": _stamp(study, selection), "sha256": hashes})
    write_files({**outdated, **files, CONTENTS: contents}, home)


def refresh_report(study: Comparisons) -> None:
    """Writes the report into the results folder, unless an intact, current one is there."""
    folder, home = study.results.folder, f"studies/{study.results.name}"
    contents = checksums.from_json(folder.read(f"{home}/{CONTENTS}") or b"") or {}
    is_current = contents.get("runs") == _stamp(study, EVERYTHING) and all(
        sha256(folder.read(f"{home}/{name}") or b"").hexdigest() == expected
        for name, expected in contents["sha256"].items()
    )
    if not is_current:
        write_report(study, report_files(study))


def _stamp(study: Comparisons, selection: Selection) -> str:
    results = study.results
    shown = results.metric, study.margin, study.baseline, asdict(selection)
    return digest(
        __version__, REVISION, asdict(results.index), results.runs["path"].to_list(), shown
    )
