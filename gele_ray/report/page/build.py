"""Renders a report's page: the answer first, and every detail folded away below it."""

from dataclasses import replace

from gele_ray import __version__
from gele_ray.report import summary
from gele_ray.report.appendix import lost_runs
from gele_ray.report.confusion import Confusion, has_a_matrix
from gele_ray.report.contents import APPENDIX, Contents
from gele_ray.report.formats.table import Table
from gele_ray.report.page.answer import Answer
from gele_ray.report.page.errors import error_tables
from gele_ray.report.page.searches import SearchSection
from gele_ray.report.page.templates import template
from gele_ray.results.comparisons import Comparisons
from gele_ray.stats.metrics import metric_title

PAGE = "report.html"
MOST_CLASSES = 20  # in a matrix; with more, the list of the commonest confusions takes its place
MOST_ANALYSES = 12  # rows with an error analysis, over all datasets
_URGENT = ("unfinished", "failure", "warning", "warning on the factors")


def partial_page(study: Comparisons) -> str:
    """Returns the page of a running sweep. It has no figures, which take most of a page's time."""
    return page_of(Contents.of(study), {}, [], is_partial=True)


def page_of(
    contents: Contents, images: dict[str, str], methods: list[str], is_partial: bool = False
) -> str:
    """`images` are SVG files in base 64, and `methods` are paragraphs."""
    study, results = contents.study, contents.study.results
    analyses = 1 if is_partial else max(MOST_ANALYSES // max(len(results.datasets), 1), 1)
    datasets = []
    for dataset, outlook in contents.outlooks.items():
        statements = summary.statements(study, outlook, dataset)
        models = outlook.analysed if contents.selection.errors_of else outlook.analysed[:analyses]
        datasets.append(
            {
                "title": results.title(dataset),
                "answer": Answer.of(study, dataset),
                "statements": statements,
                "warnings": [s for heading, said in statements if heading in _URGENT for s in said],
                "factors": [said for heading, said in statements if heading.startswith("factors")],
                "errors": error_tables(outlook, models),
                "outlook": outlook.tables(),
                "confusions": _confusions(study, dataset),
            }
        )
    finished = {cell.key for cell in results.index.cells}
    tables = _without_repeated_notes(contents.tables)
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
        tables=tables,
        images=images,
        lost=lost_runs(results),
        appendix=[table for name, table in tables.items() if table and name.startswith(APPENDIX)],
        version=__version__,
    )


def _without_repeated_notes(tables: dict[str, Table | None]) -> dict[str, Table | None]:
    """A table's file must stand by itself, but on the page each note is printed once."""
    said: set[str] = set()
    shown = dict(tables)
    for name, table in tables.items():
        if table:
            shown[name] = replace(table, notes=[note for note in table.notes if note not in said])
            said.update(table.notes)
    return shown


def _confusions(study: Comparisons, dataset: str) -> dict[str, dict[str, Confusion]]:
    """Returns the matrices by split and model, where they are small enough to read."""
    results, load = study.results, study.tests[dataset].load
    if not has_a_matrix(results.index.datasets[dataset].task, MOST_CLASSES):
        return {}
    return {
        split: {
            m: Confusion.of(load(m)[split]) for m in results.scored(dataset) if split in load(m)
        }
        for split in results.test_splits(dataset)
    }
