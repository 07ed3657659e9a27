"""The metric by which a study was last reported, where that is not the study's own.

`export` chooses by it, so that it takes the model that the user was last told to use.
"""

from gele_ray.common import checksums
from gele_ray.store.folder import Folder


def read_report_metric(folder: Folder, study: str) -> str | None:
    found = checksums.from_json(folder.read(_file(study)) or b"")
    return str(found["metric"]) if found else None


def write_report_metric(folder: Folder, study: str, metric: str | None) -> None:
    """Records the metric. None stands for the study's own."""
    if metric is None:
        folder.remove(_file(study))
    else:
        folder.write(_file(study), checksums.to_json({"metric": metric}))


def _file(study: str) -> str:
    return f"studies/{study}/report_metric.json"
