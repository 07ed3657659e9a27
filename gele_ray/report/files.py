"""Puts a study's report together: its tables and figures as files, and its page."""

import base64
from dataclasses import asdict
from hashlib import sha256

from gele_ray import __version__
from gele_ray.common import checksums
from gele_ray.common.hashing import digest
from gele_ray.report.appendix import appendix
from gele_ray.report.errors import class_table
from gele_ray.report.formats import escape_markdown, latex_paragraph, table_files
from gele_ray.report.methods import methods_paragraph, references_in
from gele_ray.report.page.build import APPENDIX, PAGE, page_of
from gele_ray.report.recommendation import recommendation_table
from gele_ray.report.scores import ablation_table, ranks_table, score_table, train_size_table
from gele_ray.report.selection import EVERYTHING, Selection
from gele_ray.report.table import Table
from gele_ray.report.tuning import searches_table
from gele_ray.report.verdict_tables import (
    effect_table,
    interaction_table,
    replication_table,
    verdict_table,
)
from gele_ray.results.comparisons import Comparisons
from gele_ray.store.folder import write_files

REVISION = 7  # raise it when the same runs would give another report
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
    from gele_ray.report import canvas  # matplotlib is slow to import, and writes a cache
    from gele_ray.report.figures import confusion_figures, drawings

    tables, files = report_tables(study, selection, replication), Files()
    for name, table in tables.items():
        files |= table_files(table, name, study.results.name)
    paragraph = methods_paragraph(study) or ""
    methods = list(filter(None, [paragraph, references_in(paragraph)]))
    for ending, escape in {"md": escape_markdown, "tex": latex_paragraph}.items():
        text = "\n\n".join(map(escape, methods))
        files[f"methods.{ending}"] = f"{text}\n".encode() if methods else None
    images = {}
    with canvas.styled():
        for name, draw in drawings(study).items():
            figure = draw()
            if figure:
                images[name] = base64.b64encode(canvas.render(figure, "svg")).decode()
            for form in ("pdf", "png"):
                wanted = figure and figure_files and canvas.render(figure, form)
                files[f"figures/{name}.{form}"] = wanted or None
        for name, figure in confusion_figures(study, selection) if figure_files else ():
            files[f"figures/{name}.pdf"] = canvas.render(figure, "pdf")
    files[PAGE] = page_of(study, selection, tables, images, methods).encode()
    return files


def partial_page(study: Comparisons) -> str:
    """Returns the page of a running sweep. It has no figures, which take most of a page's time."""
    return page_of(study, EVERYTHING, report_tables(study), {}, [], is_partial=True)


def report_tables(
    study: Comparisons, selection: Selection = EVERYTHING, replication: bool = False
) -> dict[str, Table | None]:
    """Returns the tables by their files' names; None where the study has none."""
    return {
        "scores": score_table(study, selection),
        "recommendation": recommendation_table(study),
        "train_sizes": train_size_table(study),
        "ranks": ranks_table(study),
        "verdicts": verdict_table(study, selection),
        "ablation": ablation_table(study, selection),
        "effects": effect_table(study, selection),
        "interactions": interaction_table(study, selection),
        "searches": searches_table(study.results),
        "replication": replication_table(study.verdicts, study.tests) if replication else None,
        "classes": class_table(study, selection),
        **{APPENDIX + name: table for name, table in appendix(study.results).items()},
    }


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
