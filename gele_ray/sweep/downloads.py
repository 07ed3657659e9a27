"""Fetches the data and the pretrained files that a schedule waits for."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from itertools import chain

from gele_ray.common.errors import InputError, NoSuchModelError
from gele_ray.data.download import Fetchable
from gele_ray.schedule.schedule import Schedule
from gele_ray.sweep.processes import within


def download(schedule: Schedule, rows: Collection[str]) -> bool:
    """Fetches the datasets and these rows' weights. Returns whether any was missing."""
    scope, inputs = schedule.scope, schedule.inputs
    sources = (scope.rows[name].model.source() for name in inputs.awaited_rows if name in rows)
    models = {source.title: inputs.model_downloads[source.title] for source in sources if source}
    if not (models or inputs.data_downloads):
        return False
    fetch = partial(_fetch, list(chain(*inputs.data_downloads.values())), models)
    schedule.take_downloads(within(scope.limit, fetch) if scope.options.time else fetch())
    return True


def _fetch(data: list[Fetchable], models: Mapping[str, Sequence[Fetchable]]) -> dict[str, str]:
    """Returns the models' errors, by title. A name that the Hub does not know is raised."""
    for wanted in data:
        wanted.fetch()
    failures = {}
    for title, files in models.items():
        try:
            for wanted in files:
                wanted.fetch()
        except NoSuchModelError:
            raise
        except InputError as error:
            failures[title] = str(error)
    return failures
