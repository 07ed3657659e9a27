"""Scores predictions that were made elsewhere, and stores them as a run like any other."""

import re
from collections import Counter
from dataclasses import replace
from typing import Any

import pyarrow as pa

from gele_ray.common import cache
from gele_ray.common.errors import InputError, unknown
from gele_ray.common.units import plural, some
from gele_ray.data.corpus import Corpus, Split
from gele_ray.data.labels import label_names, label_numbers
from gele_ray.data.rows import place_name, place_names
from gele_ray.data.spellings import class_finder, folded, label_key
from gele_ray.models.answers import NO_CLASS, Answers, Row, labels_in
from gele_ray.stats.metrics import needs_scores, score
from gele_ray.store.files import to_parquet
from gele_ray.store.runs import PREDICTIONS, Run, Runs
from gele_ray.training.job import Job
from gele_ray.training.run import blank_run

NAMED_ANSWERS = 10  # of those that are no class
LONGEST_QUOTED = 40  # characters of such an answer; a longer one may retell its text


def check_answers(answers: Answers, corpus: Corpus, metric: str) -> None:
    """Refuses answers that are missing, repeated, or made for other data."""
    if needs_scores(metric):
        raise InputError(f"{metric} needs class scores, and {answers.name} holds only predictions.")
    for split in set(answers.splits) - {"", *corpus.splits}:
        raise unknown("split", split, corpus.splits, answers.name)
    for seed in answers.seeds:
        for split in corpus.splits.keys() - {"train"}:
            _answered(answers, seed, split, corpus.splits[split])
        for split in answers.splits:
            _refuse_repeats(answers, seed, split, corpus)


def _refuse_repeats(answers: Answers, seed: str, split: str, corpus: Corpus) -> None:
    """A text may have as many rows as the data has copies of it, and an example one."""
    own = [corpus.splits[split]] if split else corpus.splits.values()
    copies = Counter(key for part in own for key in answers.keys_of(_examples(part)))
    most = copies if answers.key == "text" else Counter[str]()
    found = answers.by_key(seed, split)
    if repeated := [key for key, rows in found.items() if len(rows) > max(most[key], 1)]:
        lines = place_names([found[key][-1]["line"] for key in repeated])
        raise InputError(
            f"{answers.name} repeats {plural(len(repeated), answers.key)}: "
            f"{lines if answers.key == 'text' else some(repeated)}. Give "
            "each run its own `seed`, and each split's rows their `split`."
        )


def _examples(split: Split) -> pa.Table:
    rows = cache.read_table(split.labels_file)
    return rows.append_column("text", cache.read_table(split.texts_file)["text"])


def _answered(answers: Answers, seed: str, name: str, split: Split) -> list[Row] | None:
    """Returns an answer for each of the split's rows, or None if the file is not about it."""
    named = name in answers.splits
    if not (named or name == "test" or answers.key == "text"):
        return None  # each file numbers its own examples, so a bare number means one of test
    examples = _examples(split)
    if (rows := answers.matched(seed, name, examples, needed=named or name == "test")) is None:
        return None
    for row, label in zip(rows, examples["label"].to_pylist(), strict=True):
        given = row.get("label", "")
        if given and not _is_label(given, label):
            raise InputError(
                f"{answers.name}, {place_name(row['line'])}: the `label` is not {label!r}, which "
                f"that example has in the {name} split. Was it made from other data?"
            )
    return rows


def _is_label(given: str, label: str | list[str]) -> bool:
    if isinstance(label, str):
        return label_key(given.lstrip("'")) == label_key(label.lstrip("'"))
    return set(map(label_key, labels_in(given))) == set(map(label_key, label)) or [given] == label


def _may_quote(answer: str, text: str) -> bool:
    """Whether an answer gives none of its text away. A run is stored under --no-texts too."""
    if len(answer) > LONGEST_QUOTED:
        return False
    said, text = folded(answer), folded(text)
    return text not in said and not any(part in text for part in re.findall(r"(?=(\w{4}))", said))


def commit_answers(job: Job, corpus: Corpus, runs: Runs) -> Run:
    answers, task = job.model.answers(), job.task
    assert answers
    classes = sorted(
        set().union(*(split.labels for split in (*corpus.splits.values(), *job.splits.values())))
    )
    names, seed = [*classes, NO_CLASS], answers.seeds[job.seed - 1]
    scores, tables, strays = {}, [], Counter[str]()
    find, shown = class_finder(classes), dict[str, str]()

    def known(answer: str, row: Row, text: str) -> str:
        if found := find(answer) or find(answer.removeprefix("'")):
            return found
        strays[answer] += 1
        if answer not in shown:
            may_quote = _may_quote(row["predicted"], text)
            shown[answer] = answer if may_quote else f"(see {place_name(row['line'])})"
        return NO_CLASS

    for name, split in job.splits.items():
        is_folds_own = bool(corpus.folds) and name == "validation"  # its rows are all in `test`
        given = (
            None
            if name == "train"
            else _answered(answers, seed, "test" if is_folds_own else name, split)
        )
        if given is None:
            continue
        rows, predicted = _examples(split), list[Any]()
        for row, text in zip(given, rows["text"].to_pylist(), strict=True):
            if split.multi_label:
                predicted.append([known(label, row, text) for label in labels_in(row["predicted"])])
            else:
                predicted.append(known(row["predicted"], row, text))
        true = label_numbers(rows["label"], names)
        guess = label_numbers(pa.chunked_array([predicted], task.label_type), names)
        scores[name] = {m: score(m, true, guess, names) for m in (*task.metrics, job.metric)}
        columns = {
            "split": pa.repeat(name, len(rows)),
            "example": rows["example"],
            "label": rows["label"],
        }
        no_scores = pa.nulls(len(rows), pa.list_(pa.float32()))
        tables.append(
            pa.table({**columns, "predicted": label_names(guess, names), "scores": no_scores})
        )
    details = {
        "no_class": strays.total(),
        "no_class_answers": [shown[answer] for answer, _ in strays.most_common(NAMED_ANSWERS)],
    }
    run = replace(blank_run(job, "done"), scores=scores, details=details, device="elsewhere")
    return runs.commit(run, {PREDICTIONS: to_parquet(pa.concat_tables(tables))})
