"""What `compare --models EXPORT --also FILE` takes over from the export: its models, with their
settings, and its metric."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gele_ray.api.compare_rows import BLEND_ROW, Rows
from gele_ray.data.corpus import Corpus
from gele_ray.data.splits import held_out_size
from gele_ray.inference.export import Export, has_code, members_of
from gele_ray.models import Blend, Exported, saved
from gele_ray.models.contract import Model
from gele_ray.stats.metrics import metric_of
from gele_ray.store.runs import WEIGHTS
from gele_ray.study.row import Row, declared_space


@dataclass(frozen=True)
class Update:
    export: Export
    models: dict[str, Model]  # the export itself, or its members, by their names in its study

    @classmethod
    def of(cls, exports: Rows) -> Self | None:
        """Of the first export. One with a user's code can only be trained from its study file."""
        row = next((row for row in exports.values() if isinstance(row, Exported)), None)
        if row is None or has_code((export := Export.open(row.folder, row.trust_code)).about):
            return None
        origin, stored = export.about["origin"], members_of(export.about).values()
        models = (saved.from_json(about) for about in stored or [export.about])
        untrained = (model.but(pinned=None, input_fields=None) for model in models)
        names = origin.get("members") or [origin["model"]]
        return cls(export, dict(zip(names, untrained, strict=True)))

    @property
    def metric(self) -> str | None:
        about = self.export.about
        name = about.get("metric") or about["origin"]["metric"]
        return None if metric_of(name).is_function else str(name)

    def own_rows(self) -> Rows:
        """Its models, and their blend."""
        rows: Rows = {name: _starting_from(Row(m), m) for name, m in self.models.items()}
        return rows | ({BLEND_ROW: Blend(tuple(rows))} if len(rows) > 1 else {})

    def with_its_settings(self, rows: Rows) -> Rows:
        """Gives each row that the export has too its settings, which are then the first trial."""
        return rows | {
            name: _starting_from(row, model)
            for name, model in self.models.items()
            if isinstance(row := rows.get(name), Row) and row.model.family == model.family
        }

    def with_its_weights(self, rows: Rows) -> Rows:
        """Lets the blend of its members keep their weights."""
        if self.export.about["family"] != Blend.family or len(self.models) < 2:
            return rows
        fitted, classes = self.export.arrays(WEIGHTS) or {}, self.export.class_names
        biases = dict(zip(classes, np.resize(fitted["bias"], len(classes)).tolist(), strict=True))
        weights = tuple(fitted["weights"].tolist())
        return rows | {
            BLEND_ROW: Blend(tuple(self.models), weights, biases if fitted["bias"].any() else None)
        }

    def counterpart(self, rows: Rows) -> str | None:
        """The row that is the export, trained anew."""
        family = self.export.about["family"]
        if len(self.models) == 1 and family in (
            Blend.family,
            *(m.family for m in self.models.values()),
        ):
            return next(iter(self.models))
        combined = (name for name, row in rows.items() if not isinstance(row, Row))
        return next(
            (name for name in combined if getattr(rows[name], "family", "") == family), None
        )


def has_few_new_rows(corpus: Corpus) -> bool:
    """Whether validation, which has only new rows, is too small beside train to choose by. Its luck
    would undo what the export's own study had found."""
    return 2 * corpus.splits["validation"].rows < held_out_size(corpus.splits["train"].rows)


def _starting_from(row: Row, model: Model) -> Row:
    """A search that cannot begin with the model's settings is left out."""
    row, settings = replace(row, model=model), model.settings()
    fits = all(values.holds(settings[name]) for name, values in declared_space(row, {}, []).items())
    return row if fits else replace(row, space={})
