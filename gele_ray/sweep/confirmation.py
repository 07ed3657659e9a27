"""Decides which rows need more searches or seeds before a difference may be claimed.

The claim is then tested on all searches, the first too. That test alone keeps the error rate, so
running it only where the first search found something cannot raise the rate.
"""

import math
from collections.abc import Callable
from dataclasses import replace

from gele_ray.common.units import listed
from gele_ray.planning.plan import Plan
from gele_ray.results.comparisons import Comparisons
from gele_ray.results.findings import Finding
from gele_ray.results.search_luck import LEAST_SEARCHES
from gele_ray.results.stored import StudyResults
from gele_ray.results.stored_study import Place
from gele_ray.store.files import DamagedError
from gele_ray.store.index import Confirmation


def add_confirmation(plan: Plan, announce: Callable[[str], None]) -> bool:
    """Adds to the plan what the stored study's findings call for. Returns whether there was any."""
    is_exact = (
        cell.spec.deterministic and (cell.suggestions.enumerated or not cell.trials)
        for cell in plan.cells
    )
    if not plan.confirms or all(is_exact):
        return False
    try:
        study = Comparisons(StudyResults.read(plan.runs.folder, plan.folder_name))
        findings = [*study.verdicts, *study.effects, *study.interactions]
    except DamagedError:  # of a row that this command leaves alone; the report names it
        return False
    given = {cell.spec.key[:2]: cell.spec.confirmation for cell in plan.cells}
    for cell in plan.cells:
        if not cell.complete:
            given.pop(cell.spec.key[:2], None)
    # Searches come first, as their seeds may be all that an unstable row needs.
    if not plan.fixes_searches and (wanted := _more_searches(findings, given)):
        reason = "two more searches, as one can be lucky"
    elif wanted := _more_seeds(study.results, findings, given):
        reason = "more seeds, to see how often training fails"
    else:
        return False
    names = listed([row + study.results.where(dataset) for dataset, row in wanted], most=20)
    announce(f"To confirm a difference, {names} will get {reason}. --no-confirm leaves that out.")
    plan.confirm(wanted)
    return True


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
