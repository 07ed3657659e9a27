"""A grid's factors: their effects and interactions as weights on its rows, and their confounds,
which are other differences between rows that should differ in one factor."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import Any

# Row -> factor -> level. A row lacks a factor that does not apply to it, as a mode to a plain CNN.
Grid = Mapping[str, Mapping[str, str]]
OFF_LEVELS = {"none", "no", "0", "0.0"}


@dataclass(frozen=True)
class Effect:
    factor: str
    level: str
    reference: str
    pairs: list[tuple[str, str]]  # rows that differ in this factor alone

    def weights(self) -> dict[str, float]:
        """Returns the weights on rows that give the mean of the pairs' differences."""
        counts = Counter(row for row, _ in self.pairs)
        counts.subtract(row for _, row in self.pairs)
        return {row: count / len(self.pairs) for row, count in counts.items()}


@dataclass(frozen=True)
class Interaction:
    """How much larger an effect is at one level of another factor than at that one's reference."""

    at_level: Effect
    at_reference: Effect
    factor: str
    level: str
    reference: str

    def weights(self) -> dict[str, float]:
        others = {row: -weight for row, weight in self.at_reference.weights().items()}
        return {**self.at_level.weights(), **others}


def level_name(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return {None: "none", True: "yes", False: "no"}[value]
    return str(value)


def row_title(name: str, levels: Mapping[str, str], resolved: Collection[Mapping[str, Any]]) -> str:
    """Returns a row's display title: its name, unless "without X" only sets X to another value.

    `resolved` holds the settings that the row was trained with, on each dataset.
    """
    setting = name.removeprefix("without ")
    if setting == name or setting not in levels:
        return name
    if levels[setting] == "none" and any(settings.get(setting) for settings in resolved):
        return f"{setting}=default"
    is_off = levels[setting] in OFF_LEVELS
    return name if is_off else f"{setting}={levels[setting].replace(', ', '-')}"


def effects(grid: Grid, factors: list[str]) -> Iterator[Effect]:
    """Yields the effect of each level of each factor against that factor's first level."""
    for factor in factors:
        rows_at: dict[str, list[str]] = {}
        for row, levels in grid.items():
            if factor in levels:
                rows_at.setdefault(levels[factor], []).append(row)
        for level in list(rows_at)[1:]:
            reference = next(iter(rows_at))
            pairs = [
                (a, b)
                for a, b in product(rows_at[level], rows_at[reference])
                if all(grid[a][f] == grid[b][f] for f in grid[a].keys() & grid[b].keys() - {factor})
            ]
            if pairs:
                yield Effect(factor, level, reference, pairs)


def interactions(grid: Grid, factors: list[str]) -> Iterator[Interaction]:
    """Yields each two factors' interactions, where the grid has every row that they need."""
    rows = {frozenset(levels.items()): row for row, levels in grid.items()}
    for first, second in combinations(factors, 2):
        level_of = {row: levels[second] for row, levels in grid.items() if second in levels}
        known = list(dict.fromkeys(level_of.values()))
        base = {row: grid[row] for row, level in level_of.items() if level == known[0]}
        for effect, level in product(effects(base, [first]), known[1:]):
            twins = {row: rows.get(frozenset({**grid[row], second: level}.items())) for row in base}
            pairs = [(twins[a] or "", twins[b] or "") for a, b in effect.pairs]
            if all(map(all, pairs)):
                yield Interaction(replace(effect, pairs=pairs), effect, second, level, known[0])


@dataclass(frozen=True)
class ResolvedRow:
    settings: Mapping[str, Any]  # those that it uses, with every default filled in
    space: Mapping[str, Any]  # by setting
    code: Mapping[str, str]  # the hashes of the user's code in it, by setting


def confounds(grid: Grid, factors: list[str], rows: Mapping[str, ResolvedRow]) -> list[str]:
    """Returns a warning for each effect whose pairs of `rows` also differ in something else."""
    sentences = []
    for effect in effects(grid, factors):
        pairs = [(rows[a], rows[b]) for a, b in effect.pairs if a in rows and b in rows]
        found = dict.fromkeys(other for pair in pairs for other in _differences(effect, *pair))
        if found:
            sentences.append(
                f"The models for {effect.factor}: {effect.level} against {effect.reference} also "
                f"differ in {', '.join(found)}, so that effect is not {effect.factor}'s alone."
            )
    return sentences


def _differences(effect: Effect, row: ResolvedRow, reference: ResolvedRow) -> Iterator[str]:
    # A setting that only one of them uses comes with the factor, as a GRU's size with the GRU.
    shared = [name for name in row.settings if name in reference.settings]
    values = {n: (level_name(row.settings[n]), level_name(reference.settings[n])) for n in shared}
    alike = [name for name in shared if values[name] == (effect.level, effect.reference)]
    # A factor may have a title in place of its setting's name. Then its levels give it away.
    named = [name for name in shared if name == effect.factor.lower()]
    factor = next(iter(named + alike), None)
    for name in shared:
        if row.space.get(name) != reference.space.get(name):
            yield f"the search space of {name}"
        elif name != factor and name not in row.space and values[name][0] != values[name][1]:
            yield f"{name} ({values[name][0]} against {values[name][1]})"
    for name in sorted(row.code.keys() & reference.code.keys() - {factor}):
        if factor is not None and row.code[name] != reference.code[name]:
            yield "their code"
