"""The cells of models that were not trained here: a file of predictions, or an export."""

import json
import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gele_ray.common.errors import InputError
from gele_ray.common.terminal import ProgressBar
from gele_ray.data.corpus import Corpus
from gele_ray.data.overlap import SeenTexts
from gele_ray.data.spellings import class_finder, folded
from gele_ray.features.pretrained import content_key
from gele_ray.features.tokenizers import WholeText
from gele_ray.inference.export import Export, check_inside
from gele_ray.inference.scorers import CHUNK_ROWS
from gele_ray.models.derived import NO_CLASS, Derived, Exported, Predictions
from gele_ray.schedule.derived.answers import Answer, Answers, labels_in
from gele_ray.schedule.derived.cell import Computed, DerivedCell, DerivedJob
from gele_ray.stats.metrics import metric_of
from gele_ray.store.files import to_parquet
from gele_ray.store.folder import Folder
from gele_ray.store.migrations.text_hashes import SEEN_TEXTS, without_words
from gele_ray.store.predictions import prediction_rows
from gele_ray.store.runs import PREDICTIONS, Run
from gele_ray.store.text_hashes import read_text_hashes, remembered_folder
from gele_ray.task.inputs import Inputs
from gele_ray.task.labels import in_class_order, label_names, label_numbers
from gele_ray.task.tasks import Scores

NAMED_ANSWERS = 10  # of those that are no class
LONGEST_QUOTED = 40  # characters of such an answer; a longer one may retell its text


@dataclass(kw_only=True)
class AnsweredCell(DerivedCell):
    whole: Corpus  # with all folds

    @abstractmethod
    def identities(self) -> list[dict[str, Any]]:
        """For each of its seeds, all about the row that decides the result."""

    @abstractmethod
    def answers_for(self, seed: int, split: str, examples: pa.Table) -> list[Answer] | None:
        """Returns an answer for each of the examples, or None if the row has none on this split."""

    def scores_for(self, split: str) -> Scores | None:
        """Returns its scores for the train split's classes, if the metric needs them."""
        return None

    def advance(self) -> list[DerivedJob]:
        if self.finals:
            return []
        seeds = enumerate(self.identities(), start=1)
        return self._find_finals([self._job(identity, n, self.compute) for n, identity in seeds])

    def compute(self, blank: Run, needed: list[Run]) -> Computed:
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
            scores[name] = {m: task.metric(m, names).score(true, guess) for m in task.metrics}
            metric, own = task.metric(self.metric, names), self.scores_for(name)
            if own is None:
                scores[name][metric.name] = metric.score(true, guess)
            else:
                by_name = np.zeros((len(own), len(names)), np.float32)
                by_name[:, list(map(names.index, task.names))] = own
                scores[name][metric.name] = metric.score(true, by_name)
            tables.append(prediction_rows(task, name, examples, label_names(guess, names), own))
        details = {
            "no_class": strays.total(),
            "no_class_answers": [shown[answer] for answer, _ in strays.most_common(NAMED_ANSWERS)],
        }
        run = replace(blank, scores=scores, details=details, device="elsewhere")
        return run, {PREDICTIONS: to_parquet(pa.concat_tables(tables))}


@dataclass(kw_only=True)
class ImportedCell(AnsweredCell):
    """A row whose predictions come in a file. It has as many runs as that holds."""

    row: Predictions
    answers: Answers

    def identities(self) -> list[dict[str, Any]]:
        file = content_key({"predictions": Path(self.row.file)})
        identity = {"features": WholeText().key(), "settings": {}, "pretrained": file}
        classes = list(self.corpus.splits["train"].labels)
        given = {row["predicted"] for row in self.answers.rows}
        given |= {label for answer in given for label in labels_in(answer)}
        others = {answer.removeprefix("'") for answer in given}.difference(classes)
        # Only if some answer is a class in another spelling does the rule for those matter.
        spellings = {"respelt": True} if any(map(class_finder(classes), others)) else {}
        return [identity | spellings for _ in self.answers.seeds]

    def answers_for(self, seed: int, split: str, examples: pa.Table) -> list[Answer] | None:
        # A fold's validation rows are all among the test rows of the whole.
        part_of = "test" if self.whole.folds and split == "validation" else split
        return self.answers.matched(self.answers.seeds[seed - 1], part_of, examples)


@dataclass(kw_only=True)
class ExportedCell(AnsweredCell):
    """An export, tested beside the fresh rows. It answers every test text, even if it abstains,
    and has no score on validation, whose texts it may know."""

    export: Export
    scored: dict[str, list[Scores]] = field(default_factory=dict)  # by split, in parts

    def identities(self) -> list[dict[str, Any]]:
        return [{"features": WholeText().key(), "settings": {}, "pretrained": self.export.key}]

    def compute(self, blank: Run, needed: list[Run]) -> Computed:
        run, files = super().compute(blank, needed)
        known = set(map(class_finder(blank.classes), self.export.class_names))
        lacked = [name for name in blank.classes if name not in known]
        return replace(run, details=run.details | {"lacked_classes": lacked}), files

    def answers_for(self, seed: int, split: str, examples: pa.Table) -> list[Answer] | None:
        if split == "validation":
            return None
        scorer, decision, found = self.export.scorer(), self.export.decision, list[Any]()
        as_read = self.corpus.splits[split].inputs.as_read_by(self.export.inputs, self.key.model)
        with ProgressBar(f"Testing {self.key.model}", len(examples)) as bar:
            for first in range(0, len(examples), CHUNK_ROWS):
                texts = list(map(as_read, examples["text"][first : first + CHUNK_ROWS].to_pylist()))
                answers = decision.answers(scores := scorer.scores(texts))
                if metric_of(self.metric).needs_scores:
                    self.scored.setdefault(split, []).append(scores)
                found += label_names(answers, self.export.class_names).to_pylist()
                bar.update(len(texts))
        spelt = (answer if isinstance(answer, str) else json.dumps(answer) for answer in found)
        return [{"predicted": answer, "place": "the export's classes"} for answer in spelt]

    def scores_for(self, split: str) -> Scores | None:
        if split not in self.scored:
            return None
        own, classes = (
            np.concatenate(self.scored.pop(split)),
            list(self.corpus.splits["train"].labels),
        )
        found = np.zeros((len(own), len(classes)), np.float32)
        for column, name in enumerate(map(class_finder(classes), self.export.class_names)):
            if name:
                found[:, classes.index(name)] += own[:, column]
        return found


def check_fit(name: str, export: Export, corpus: Corpus) -> None:
    """Refuses data on which the export would lose only because it is read another way."""
    gives = export.decision.task.answer_in_words
    if gives != corpus.splits["train"].task.answer_in_words:
        raise InputError(
            f"{name} gives a text {gives}, and the data does not. If a cell holds several, say "
            "what stands between them with --label-separator."
        )
    corpus.splits["train"].inputs.as_read_by(export.inputs, name)
    its, ours = (
        [part.casefold() for column in columns for part in column.split(",")]
        for columns in (export.text_columns, corpus.text_columns)
    )
    if its and ours and (len(its) != len(ours) or (its != ours and set(its) == set(ours))):
        raise InputError(
            f"{name} reads {' + '.join(its)}, and this study {' + '.join(ours)}. Name the same "
            "columns with --text."
        )


def seen_by_exports(rows: Mapping[str, Derived], results: Folder) -> SeenTexts | None:
    """`results` is the new study's folder, which often holds the exports' studies too."""
    names, found = [], dict[Inputs, pa.Table]()
    for name, row in rows.items():
        if not isinstance(row, Exported):
            continue
        export = Export.open(row.folder, row.trust_code)
        if (hashes := _seen_by(export, row, results)) is not None:
            names.append(name)
            found[export.inputs] = pa.concat_tables([found.get(export.inputs, hashes[:0]), hashes])
        elif not row.all_texts_new:
            way_out = (
                "Give the results folder of its study as --trained-in (trained_in=)."
                if export.about["seen_texts"]
                else "Run its study's command again, without --no-texts, and export it anew."
            )
            raise InputError(
                f"Found no hashes of the texts that {name} was trained on, so it might be tested "
                f"on them. {way_out} Or, if it has seen none of these texts, give --all-texts-new "
                "(all_texts_new=True)."
            )
    return SeenTexts(" or ".join(names), found) if found else None


def _seen_by(export: Export, row: Exported, results: Folder) -> pa.Table | None:
    if arrays := export.arrays(SEEN_TEXTS):
        return without_words(arrays["hashes"])
    if not (seen := export.about["seen_texts"]):
        return None
    place = seen["study"], seen["splits"]
    check_inside([seen["study"], *seen["splits"]], str(export.home))
    given = Folder(row.trained_in) if row.trained_in else None
    for folder in filter(None, [given, results, remembered_folder(*place)]):
        if (hashes := read_text_hashes(folder, *place)) is not None:
            return hashes
    return None


def _may_quote(answer: str, text: str) -> bool:
    """Whether an answer gives none of its text away. A run is stored under --no-texts too."""
    if len(answer) > LONGEST_QUOTED:
        return False
    said, text = folded(answer), folded(text)
    return text not in said and not any(part in text for part in re.findall(r"(?=(\w{4}))", said))
