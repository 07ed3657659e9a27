"""The cell of a row whose predictions were made elsewhere, and come in a file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from gele_ray.data.spellings import class_finder
from gele_ray.derived.answered import AnsweredCell
from gele_ray.derived.answers import Answer, Answers, labels_in
from gele_ray.features.pretrained import content_key
from gele_ray.features.tokenizers import WholeText
from gele_ray.models.derived import Predictions


@dataclass(kw_only=True)
class ImportedCell(AnsweredCell):
    """It has as many runs as its file holds."""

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
