"""Each class's scores, as a table for a paper."""

import polars as pl

from gele_ray.report.formats.table import Column, Entry, Table, points
from gele_ray.report.outlook import Outlook

MOST_OTHER_ROWS = 8


def class_table(outlooks: list[Outlook], models: list[str]) -> Table | None:
    """Precision, recall and F1 of each dataset's analysed row, beside the F1 of other rows."""
    analysed = {o.dataset: o.analysed[0] for o in outlooks if o.analysed and "test" in o.splits}
    is_one_row = len(set(analysed.values())) == 1
    others = [model for model in models if not is_one_row or model not in analysed.values()]
    rows: list[list[Entry]] = []
    blocks = []
    for outlook in (outlook for outlook in outlooks if outlook.dataset in analysed):
        errors, model = outlook.splits["test"], analysed[outlook.dataset]
        f1s = [
            dict(errors.classes(other)["label", "f1"].rows()) if other in errors.models else {}
            for other in others[:MOST_OTHER_ROWS]
        ]
        blocks.append(len(rows))
        in_order = pl.col("label").cast(pl.Enum(outlook.results.classes(outlook.dataset)))
        for label, examples, *scores in errors.classes(model).sort(in_order).rows():
            shares = [*scores, *(f1.get(label) for f1 in f1s)]
            numbers = [None if share is None else points(100 * share) for share in shares]
            rows.append(
                [outlook.results.title(outlook.dataset), model, label, f"{examples:,}", *numbers]
            )
    if not rows:
        return None
    group = next(iter(analysed.values())) if is_one_row else ""
    columns = [
        *map(Column, ("Dataset", "Model", "Class")),
        Column("Examples", right=True),
        *(Column(title, group, right=True) for title in ("Precision", "Recall", "F1")),
        *(Column(other, "F1 of", right=True) for other in others[:MOST_OTHER_ROWS]),
    ]
    table = Table(
        "Scores on test for each class (%), as means over the seeds.", columns, rows, (), blocks[1:]
    )
    return table.without("Dataset", when=len(analysed) == 1).without("Model", when=is_one_row)
