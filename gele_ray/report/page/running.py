"""Marks the page of an unfinished sweep as partial, and says how far the sweep is."""

import time

from gele_ray.common.units import duration, plural
from gele_ray.report.page.templates import template
from gele_ray.store.sweeps import SweepStatus

REFRESH_SECONDS = 5
HEAD_MARK, STATUS_MARK = "<!--refresh-->", "<!--status-->"  # no escaped text can spell these


def with_status(
    page: str,
    status: SweepStatus,
    until_limit: float | None,
    dashboard: str | None,
    is_interrupted: bool = False,
) -> str:
    """The page reloads itself for as long as more is to come, the final report included."""
    stored = status.done + status.reused
    to_come = status.waiting + len(status.running)
    banner = template("status.html.jinja").render(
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
