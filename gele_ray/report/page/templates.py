"""The page's Jinja templates, with the filters that they use."""

from dataclasses import replace
from functools import cache
from itertools import groupby
from pathlib import Path

import jinja2

from gele_ray.report.formats.table import MARKS, Table, points
from gele_ray.results.score import Score

PLACE_COLUMNS = ("Dataset", "Split")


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
def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests["score"] = lambda entry: isinstance(entry, Score)
    environment.filters["points"] = points
    environment.filters["spans"] = lambda columns: [
        (group, len(list(alike))) for group, alike in groupby(column.group for column in columns)
    ]
    environment.filters["percent"] = "{:.1%}".format
    environment.filters["by_place"] = by_place
    environment.globals["marks"] = MARKS
    return environment.get_template(name)
