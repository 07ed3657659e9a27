"""Tests an export on a study's test splits, beside the rows that are trained afresh."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from gele_ray.common.errors import InputError
from gele_ray.common.terminal import ProgressBar
from gele_ray.data.corpus import Corpus
from gele_ray.data.seen_texts import SeenTexts
from gele_ray.data.spellings import class_finder
from gele_ray.derived.answered import AnsweredCell
from gele_ray.derived.answers import Answer
from gele_ray.features.tokenizers import WholeText
from gele_ray.inference.checks import check_inside
from gele_ray.inference.export import Export
from gele_ray.inference.scorers import CHUNK_ROWS
from gele_ray.models.derived import Derived, Exported
from gele_ray.store.folder import Folder
from gele_ray.store.migrations.text_hashes import SEEN_TEXTS, without_words
from gele_ray.store.runs import Run
from gele_ray.store.text_hashes import read_text_hashes, remembered_folder
from gele_ray.task.labels import label_names


@dataclass(kw_only=True)
class ExportedCell(AnsweredCell):
    """It answers every test text, even if the export abstains. It has no score on validation,
    whose texts it may know."""

    export: Export

    def identities(self) -> list[dict[str, Any]]:
        return [{"features": WholeText().key(), "settings": {}, "pretrained": self.export.key}]

    def compute(self, blank: Run) -> tuple[Run, dict[str, bytes]]:
        run, files = super().compute(blank)
        known = set(map(class_finder(blank.classes), self.export.class_names))
        lacked = [name for name in blank.classes if name not in known]
        return replace(run, details=run.details | {"lacked_classes": lacked}), files

    def answers_for(self, seed: int, split: str, examples: pa.Table) -> list[Answer] | None:
        if split == "validation":
            return None
        scorer, decision, found = self.export.scorer(), self.export.decision, list[Any]()
        with ProgressBar(f"Testing {self.key.model}", len(examples)) as bar:
            for first in range(0, len(examples), CHUNK_ROWS):
                texts = examples["text"][first : first + CHUNK_ROWS].to_pylist()
                answers = decision.answers(scorer.scores(texts))
                found += label_names(answers, self.export.class_names).to_pylist()
                bar.update(len(texts))
        spelt = (answer if isinstance(answer, str) else json.dumps(answer) for answer in found)
        return [{"predicted": answer, "place": "the export's classes"} for answer in spelt]


def check_fit(name: str, export: Export, corpus: Corpus) -> None:
    """Refuses data on which the export would lose only because it is read another way."""
    gives = export.decision.task.answer_in_words
    if gives != corpus.splits["train"].task.answer_in_words:
        raise InputError(
            f"{name} gives a text {gives}, and the data does not. If a cell holds several, say "
            "what stands between them with --label-separator."
        )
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
    found = {}
    for name, row in rows.items():
        if not isinstance(row, Exported):
            continue
        export = Export.open(row.folder, row.trust_code)
        if (hashes := _seen_by(export, row, results)) is not None:
            found[name] = hashes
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
    return SeenTexts(" or ".join(found), pa.concat_tables(found.values())) if found else None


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
