"""A study's `metric.parquet`: what its metric function gave, by a hash of what it was asked."""

import pyarrow as pa

from gele_ray.stats.function_metric import Computed
from gele_ray.store.files import checked_parquet, to_parquet
from gele_ray.store.folder import Folder
from gele_ray.store.index import StudyIndex

_SCHEMA = pa.schema({"code": pa.string(), "asked": pa.string(), "values": pa.list_(pa.float64())})


def read_metric_values(folder: Folder, study: str, index: StudyIndex) -> Computed:
    """Returns nothing for a named metric, a damaged file or an earlier version of the function."""
    table = checked_parquet(folder.read(_file(study))) if index.metric_code else None
    rows = table.to_pylist() if table else []
    return {row["asked"]: row["values"] for row in rows if row["code"] == index.metric_code}


def write_metric_values(folder: Folder, study: str, index: StudyIndex, computed: Computed) -> None:
    columns = [[index.metric_code] * len(computed), list(computed), list(computed.values())]
    folder.write(_file(study), to_parquet(pa.table(columns, schema=_SCHEMA)))


def _file(study: str) -> str:
    return f"studies/{study}/metric.parquet"
