"""Decides which rows need more searches or seeds before a difference may be claimed.

The claim is then tested on all searches, the first too. That test alone keeps the error rate, so
running it only where the first search found something cannot raise the rate.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from gele_ray.common.units import listed, set_off
from gele_ray.results.comparisons import Comparisons
from gele_ray.results.findings import Finding
from gele_ray.results.stored import Place, StudyResults
from gele_ray.results.trials import LEAST_SEARCHES
from gele_ray.schedule.cell import Cell
from gele_ray.schedule.cell_spec import CellSpec
from gele_ray.schedule.scope import Scope
from gele_ray.store.index import Confirmation, StudyIndex


def may_be_needed(cells: Sequence[Cell]) -> bool:
    return not all(
        cell.spec.deterministic and (cell.suggestions.enumerated or not cell.trials)
        for cell in cells
    )


def called_for(
    results: StudyResults, cells: Sequence[Cell], fixes_searches: bool
) -> tuple[dict[Place, Confirmation], str]:
    """Returns what the findings ask of each row, if anything, and a sentence that announces it."""
    study = Comparisons(results)
    findings = [*study.verdicts, *study.effects, *study.interactions]
    unfinished = {cell.spec.key[:2] for cell in cells if not cell.complete}
    given = {cell.spec.key[:2]: cell.spec.confirmation for cell in cells}
    given = {place: had for place, had in given.items() if place not in unfinished}
    # Searches come first, as their seeds may be all that an unstable row needs.
    if not fixes_searches and (wanted := _more_searches(findings, given)):
        reason = "two more searches, as one can be lucky"
    elif wanted := _more_seeds(results, findings, given):
        reason = "more seeds, to see how often training fails"
    else:
        return {}, ""
    names = listed([set_off(row) + results.where(dataset) for dataset, row in wanted], most=20)
    said = f"To confirm a difference, {names} will get {reason}. --no-confirm leaves that out."
    return wanted, said


def begun_earlier(first: CellSpec, earlier: StudyIndex | None, scope: Scope) -> Confirmation:
    """The confirmation that an earlier command gave this very cell. Where there is to be none, a
    finished one is kept."""
    if earlier is None:
        return Confirmation()
    cells = earlier.unfinished + earlier.cells  # as it was last planned comes first
    cell = next((cell for cell in cells if cell.key == first.key), None)
    if not cell or (cell.search_key, cell.budget) != (first.search_key(), first.budget_entry):
        return Confirmation()
    if not scope.confirms and any(c.key[:2] == first.key[:2] for c in earlier.unfinished):
        return Confirmation()
    return replace(cell.confirmation, searches=0) if scope.fixes_searches else cell.confirmation


def _more_searches(
    findings: list[Finding], given: dict[Place, Confirmation]
) -> dict[Place, Confirmation]:
    wanted: dict[Place, Confirmation] = {}
    for finding in findings:
        places = [(finding.dataset, row) for row in finding.searched_once]
        if all(place in given and not given[place].searches for place in places):
            wanted |= {place: replace(given[place], searches=LEAST_SEARCHES) for place in places}
    return wanted


def _more_seeds(
    results: StudyResults, findings: list[Finding], given: dict[Place, Confirmation]
) -> dict[Place, Confirmation]:
    wanted: dict[Place, Confirmation] = {}
    for finding in findings:
        for row, runs in finding.runs_needed.items():
            if (place := (finding.dataset, row)) in given:
                seeds = math.ceil(runs / results.searches(*place))
                added = seeds - results.cells_by_place[place][0].budget.seeds
                if added > wanted.get(place, given[place]).added_seeds:
                    wanted[place] = replace(given[place], added_seeds=added)
    return wanted
