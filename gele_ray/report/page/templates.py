"""The page's Jinja templates, with the filters that they use."""

from functools import cache
from itertools import groupby
from pathlib import Path

import jinja2

from gele_ray.report.formats.table import MARKS, points
from gele_ray.results.score import Score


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
    environment.globals["marks"] = MARKS
    return environment.get_template(name)
