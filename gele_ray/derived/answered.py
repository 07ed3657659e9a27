"""Scores the answers of a model that was not trained here, and stores them as a run."""

import re
from abc import abstractmethod
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from gele_ray.data.corpus import Corpus
from gele_ray.data.spellings import class_finder, folded
from gele_ray.derived.answers import Answer, labels_in
from gele_ray.derived.cell import DerivedCell
from gele_ray.models.derived import NO_CLASS
from gele_ray.stats.metrics import score
from gele_ray.store.files import to_parquet
from gele_ray.store.predictions import prediction_rows
from gele_ray.store.runs import PREDICTIONS, Run
from gele_ray.task.labels import in_class_order, label_names, label_numbers

NAMED_ANSWERS = 10  # of those that are no class
LONGEST_QUOTED = 40  # characters of such an answer; a longer one may retell its text


@dataclass(kw_only=True)
class AnsweredCell(DerivedCell):
    whole: Corpus  # with all folds

    @abstractmethod
    def answers_for(self, seed: int, split: str, examples: pa.Table) -> list[Answer] | None:
        """Returns an answer for each of the examples, or None if the row has none on this split."""

    def compute(self, blank: Run) -> tuple[Run, dict[str, bytes]]:
        task = self.corpus.splits["train"].task
        splits = [*self.whole.splits.values(), *self.corpus.splits.values()]
        classes = in_class_order({label for split in splits for label in split.labels})
        names = [*classes, NO_CLASS]
        scores, tables, strays = {}, [], Counter[str]()
        find, shown = class_finder(classes), dict[str, str]()

        def known(answer: str, row: Answer, text: str) -> str:
            if found := find(answer) or find(answer.removeprefix("'")):
                return found
            strays[answer] += 1
            may_quote = _may_quote(row["predicted"], text)
            shown.setdefault(answer, answer if may_quote else f"(see {row['place']})")
            return NO_CLASS

        for name in (name for name in self.corpus.splits if name != "train"):
            examples, predicted = self.corpus.splits[name].examples(), list[Any]()
            if (given := self.answers_for(blank.seed, name, examples)) is None:
                continue
            for row, text in zip(given, examples["text"].to_pylist(), strict=True):
                if task.classes_compete:
                    predicted.append(known(row["predicted"], row, text))
                else:
                    predicted.append([known(one, row, text) for one in labels_in(row["predicted"])])
            true = label_numbers(examples["label"], names)
            guess = label_numbers(pa.chunked_array([predicted], task.label_type), names)
            scores[name] = {m: score(m, true, guess, names) for m in (*task.metrics, self.metric)}
            tables.append(prediction_rows(task, name, examples, label_names(guess, names), None))
        details = {
            "no_class": strays.total(),
            "no_class_answers": [shown[answer] for answer, _ in strays.most_common(NAMED_ANSWERS)],
        }
        run = replace(blank, scores=scores, details=details, device="elsewhere")
        return run, {PREDICTIONS: to_parquet(pa.concat_tables(tables))}


def _may_quote(answer: str, text: str) -> bool:
    """Whether an answer gives none of its text away. A run is stored under --no-texts too."""
    if len(answer) > LONGEST_QUOTED:
        return False
    said, text = folded(answer), folded(text)
    return text not in said and not any(part in text for part in re.findall(r"(?=(\w{4}))", said))
