"""Renders a report's page: the answer first, and every detail folded away below it."""

import time
from collections import Counter
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby
from pathlib import Path

import jinja2

from gele_ray import __version__
from gele_ray.common.units import duration, listed, plural
from gele_ray.report.appendix import lost_runs
from gele_ray.report.errors import Confusion, error_tables, has_a_matrix
from gele_ray.report.outlook import outlook_tables
from gele_ray.report.recommendation import (
    export_command,
    headline,
    standing,
    why_no_export,
    with_validation,
)
from gele_ray.report.requirements import latency_sentences, threshold_sentences
from gele_ray.report.row_notes import why_no_score
from gele_ray.report.selection import Selection
from gele_ray.report.summary import over_datasets, statements
from gele_ray.report.table import MARKS, Entry, Table, points
from gele_ray.report.tuning import SearchSection
from gele_ray.results.comparisons import Comparisons
from gele_ray.results.findings import IN_DOMAIN, Measure
from gele_ray.results.recommendation import Recommendation
from gele_ray.results.score import Score
from gele_ray.store.sweeps import SweepStatus

PAGE, APPENDIX = "report.html", "appendix/"
MOST_CLASSES = 20  # in a matrix; with more, the list of the commonest confusions takes its place
MOST_ANALYSES = 12  # rows with an error analysis, over all datasets
_URGENT = ("unfinished", "failure", "warning", "warning on the factors")
MOST_ROWS = 8  # on the first screen
REFRESH_SECONDS = 5
HEAD_MARK, STATUS_MARK = "<!--refresh-->", "<!--status-->"  # no escaped text can spell these
PLACE_COLUMNS = ("Dataset", "Split")


def page_of(
    study: Comparisons,
    selection: Selection,
    tables: dict[str, Table | None],
    images: dict[str, str],
    methods: list[str],
    is_partial: bool = False,
) -> str:
    """`images` are SVG files in base 64, and `methods` are paragraphs."""
    results, tables = study.results, _without_repeated_notes(tables)
    analyses = 1 if is_partial else max(MOST_ANALYSES // max(len(results.datasets), 1), 1)
    datasets = []
    for dataset in results.datasets:
        found, models = statements(study, dataset), selection.analysed(study, dataset, analyses)
        datasets.append(
            {
                "title": results.title(dataset),
                "answer": Answer.of(study, dataset),
                "statements": found,
                "warnings": [s for heading, said in found if heading in _URGENT for s in said],
                "factors": [said for heading, said in found if heading.startswith("factors")],
                "errors": error_tables(study.errors(dataset, "test"), models) if models else {},
                "outlook": outlook_tables(study.analyses(dataset)),
                "confusions": _confusions(study, dataset),
            }
        )
    finished = {cell.key for cell in results.index.cells}
    return _template("report.html.jinja").render(
        is_partial=is_partial,
        name=results.index.name,
        metric=results.metric_title,
        models=len(results.models),
        cells=len(results.models) * len(results.index.datasets),
        finished=sum(
            all(cell.key in finished for cell in cells) for cells in results.cells_by_place.values()
        ),
        methods=methods,
        used_tpe=any(cell.tpe_trials for cell in results.cells.values()),
        datasets=datasets,
        over_datasets=over_datasets(study),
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


@dataclass(frozen=True)
class Standing:
    model: str
    scores: list[Entry]
    word: str
    # From 0 to 1 across the plot: the test score's interval, and the score.
    low: float | None = None
    high: float | None = None
    score: float | None = None


@dataclass(frozen=True)
class Answer:
    """The page's first screen: what to use, the best rows' standing, and the next command."""

    headline: str
    splits: list[str]
    rows: list[Standing]
    rest: str  # about the rows that are not shown
    command: str | None
    remarks: list[str]  # about the leader, and why there is no command

    @classmethod
    def of(cls, study: Comparisons, dataset: str) -> "Answer":
        results, found = study.results, study.recommendation(dataset)
        splits = ["validation", *results.test_splits(dataset)]
        # An export is the question of its study, so it is shown however far behind it is.
        ranked = [found.leader, *found.exports, *found.on()] if found else []
        ranked = list(dict.fromkeys(ranked))
        words = {model: _word(study, found, model) for model in ranked if found}
        for model in (model for model in results.models if model not in words):
            words[model] = why_no_score(results, dataset, model) or "no score"
        intervals = {m: study.interval(dataset, m, IN_DOMAIN) for m in ranked[:MOST_ROWS]}
        ends = [end for interval in intervals.values() for end in interval or ()]
        least, width = min(ends, default=0), (max(ends, default=1) - min(ends, default=0)) or 1
        rows = []
        for model, interval in intervals.items():
            scores: list[Entry] = [
                study.marked(dataset, model, Measure(split), with_verdict=False) for split in splits
            ]
            score = results.score(dataset, model)
            marks = [*interval, (score.mean or 0) / 100] if interval and score else []
            across = ((mark - least) / width for mark in marks)
            rows.append(Standing(model, scores, words.pop(model), *across))
        counts = listed([f"{count} {word}" for word, count in Counter(words.values()).items()])
        rest = (
            f"{plural(len(words), 'more model' if rows else 'model')}: {counts}." if words else ""
        )
        # A shared page gives no path, and is the same wherever it is built.
        exports = [results.index.models[name].pretrained_name for name in results.exports]
        command = export_command(study, dataset, "RESULTS_FOLDER", exports.__contains__)
        about = threshold_sentences, latency_sentences, with_validation, why_no_export
        remarks = [remark for sentences in about for remark in sentences(study, dataset)]
        return cls(headline(study, dataset), splits, rows, rest, command, remarks)


def _word(study: Comparisons, found: Recommendation, model: str) -> str:
    if model not in found.exports and study.chance[found.dataset].has_failed(model):
        return "failed to learn"
    return standing(found.word(model), found.action(model))


def with_status(
    page: str,
    status: SweepStatus,
    until_limit: float | None,
    dashboard: str | None,
    is_interrupted: bool = False,
) -> str:
    """Says on a partial page how far its sweep is. The page reloads itself for as long as more is
    to come, the final report included."""
    stored = status.done + status.reused
    to_come = status.waiting + len(status.running)
    banner = _template("status.html.jinja").render(
        state="interrupted" if is_interrupted else status.state,
        runs=f"{stored:,} of {plural(stored + to_come + status.failed, 'run')}",
        stored=stored,
        total=stored + to_come + status.failed,
        failed=status.failed,
        time_left=_time_left(status.seconds_left, until_limit),
        updated=time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(status.updated)),
        dashboard=dashboard,
    )
    refresh = "" if is_interrupted else f'<meta http-equiv="refresh" content="{REFRESH_SECONDS}">'
    return page.replace(HEAD_MARK, refresh).replace(STATUS_MARK, banner)


def _time_left(estimate: float | None, until_limit: float | None) -> str:
    if until_limit is not None and (estimate is None or until_limit < estimate):
        return f"At most {duration(until_limit)} left, by its time limit."
    if estimate is None:
        return "The time left is not known yet."
    return f"About {duration(estimate)} left."


def by_place(table: Table) -> list[Table]:
    """Cuts a table into one for each dataset and split, with its verdicts as the second column."""
    titles = [column.title for column in table.columns]
    places = [titles.index(title) for title in PLACE_COLUMNS if title in titles]
    name, *rest = (n for n in range(len(titles)) if n not in places)
    order = [name, *sorted(rest, key=lambda n: not table.columns[n].verdicts)]
    parts: list[Table] = []
    for place, rows in groupby(table.rows, lambda row: [str(row[n]) for n in places]):
        where = [f"{titles[n]}: {value}." for n, value in zip(places, place, strict=True)]
        caption = " ".join(where if parts else [table.caption, *where])
        columns = [table.columns[n] for n in order]
        parts.append(Table(caption, columns, [[row[n] for n in order] for row in rows]))
    return [*parts[:-1], replace(parts[-1], notes=table.notes)]


@cache
def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests["score"] = lambda entry: isinstance(entry, Score)
    environment.filters["points"] = points
    environment.filters["percent"] = "{:.1%}".format
    environment.filters["by_place"] = by_place
    environment.globals["marks"] = MARKS
    return environment.get_template(name)
