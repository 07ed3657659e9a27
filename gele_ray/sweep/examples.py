"""Stores the test examples beside a study: their texts, lengths and groups."""

import pyarrow as pa

from gele_ray.common import cache
from gele_ray.data.corpus import Split
from gele_ray.data.inspection import word_counts
from gele_ray.planning.plan import Plan
from gele_ray.store.examples import is_large, read_examples, write_examples


def record_examples(plan: Plan) -> None:
    folder, study, with_texts = plan.runs.folder, plan.folder_name, not plan.options.no_texts
    earlier = plan.earlier.datasets if plan.earlier and plan.earlier.has_texts == with_texts else {}
    for name, corpus in plan.corpora.items():
        unchanged = name in earlier and earlier[name].splits == corpus.splits
        if not (unchanged and is_large(folder, study, name)):
            tested = [split for split in corpus.splits if split not in ("train", "validation")]
            parts = [_rows(split, corpus.splits[split], with_texts) for split in tested]
            write_examples(folder, study, name, parts)
    # The texts that an earlier command stored for the study's other datasets go too.
    if with_texts or not plan.earlier:
        return
    for name in plan.earlier.datasets.keys() - plan.corpora:
        if (rows := read_examples(folder, study, name)) is not None:
            write_examples(folder, study, name, [rows.drop_columns("text")])


def _rows(name: str, split: Split, with_texts: bool) -> pa.Table:
    texts = cache.read_table(split.texts_file)["text"]
    columns = {
        "split": pa.repeat(name, split.rows),
        "example": cache.read_table(split.labels_file)["example"],
        "words": word_counts(texts),
        **({"text": texts} if with_texts else {}),
    }
    if split.groups_file:
        columns["group"] = cache.read_table(split.groups_file)["group"]
    return pa.table(columns)
