"""Successive halving of rows: which of a dataset's networks go on to the next rung.

A row goes on if it is in the better half of itself and the rows before it. That is the rule of
asynchronous halving, but with the study's order in place of the order of arrival, so neither the
clock nor the number of workers has a say.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Self

from gele_ray.schedule.cell import Cell
from gele_ray.schedule.scope import Scope


@dataclass(frozen=True)
class Contender:
    """A row on one dataset."""

    cells: Sequence[Cell]  # one for each fold and search; none while it waits for a download
    encoder: str | None
    climbs: bool

    @property
    def has_ended(self) -> bool:
        return bool(self.cells) and all(cell.complete or cell.failures for cell in self.cells)

    @property
    def is_out(self) -> bool:
        return any(cell.dropped or (cell.failures and not cell.complete) for cell in self.cells)

    def score_at(self, rung: int) -> float | None:
        scores = [score for cell in self.cells if (score := cell.score_at(rung)) is not None]
        return fmean(scores) if scores and len(scores) == len(self.cells) else None

    def final_score(self) -> float:
        return fmean(run.validation_score for cell in self.cells for run in cell.final_results())


@dataclass(frozen=True)
class Halving:
    networks: Sequence[Contender]  # in the study's order
    quick: Sequence[Contender]  # fitted in one step, and never dropped

    @classmethod
    def of(cls, scope: Scope, cells: Sequence[Cell], unavailable: Collection[str]) -> Self:
        """`cells` are those of one dataset."""

        def contender(name: str) -> Contender:
            searches = scope.budget.searches
            own = [c for c in cells if c.spec.key.model == name and c.spec.key.search < searches]
            return Contender(own, scope.encoder_of(name), scope.climbs(name))

        names = [name for name in scope.rows if name not in unavailable]
        return cls(
            networks=[contender(name) for name in names if scope.competes(name)],
            quick=[contender(name) for name in names if scope.rows[name].is_one_step],
        )

    def decide(self) -> list[Cell]:
        """Promotes or drops each row whose turn has come. Returns the cells that have new jobs."""
        promoted: dict[Cell, None] = {}
        for place, row in enumerate(self.networks):
            while row.cells and all(cell.is_held for cell in row.cells):
                rung = len(row.cells[0].rungs)
                outcome = self._at_rung(place, rung) if rung else self._by_its_encoder(row)
                if outcome is None:
                    break
                goes_on, score = outcome
                for cell in row.cells:
                    if goes_on:
                        cell.promote()
                        promoted[cell] = None
                    else:
                        cell.drop(score)
        return list(promoted)

    def _by_its_encoder(self, row: Contender) -> tuple[bool, float] | None:
        """Of the encoders that are both tuned and tried frozen, only the leading one is tuned.
        None while one of those frozen rows is yet to end; no other row holds it up."""
        tuned = {network.encoder for network in self.networks} - {None}
        rivals = [other for other in self.quick if other.encoder in tuned]
        if row.encoder not in {other.encoder for other in rivals}:
            return True, 0
        if not all(other.has_ended for other in rivals):
            return None
        frozen: dict[str | None, float] = {}
        for other in rivals:
            if not other.is_out:
                score = other.final_score()
                frozen[other.encoder] = max(score, frozen.get(other.encoder, score))
        if row.encoder not in frozen:
            return True, 0
        return row.encoder == max(frozen, key=frozen.__getitem__), frozen[row.encoder]

    def _at_rung(self, place: int, rung: int) -> tuple[bool, float] | None:
        """Whether the row goes on, and its score. None while an earlier row is yet to get there."""
        scores = []
        for row in self.networks[: place + 1]:
            if (score := row.score_at(rung)) is not None:
                scores.append(score)
            elif row.climbs and not row.is_out:
                return None
        ahead = sum(score > scores[-1] for score in scores)
        return ahead < len(scores) / 2, scores[-1]
