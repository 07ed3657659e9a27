"""Has each dataset's leader trained once more, with the validation rows too."""

from collections.abc import Callable

from gele_ray.common.units import listed
from gele_ray.derived.combined import CombinedCell
from gele_ray.planning.plan import Plan
from gele_ray.results.stored import StudyResults
from gele_ray.search.cell import Cell
from gele_ray.store.files import DamagedError


def add_leader_refit(plan: Plan, announce: Callable[[str], None]) -> bool:
    """Adds to the plan the refits that the stored study's leaders lack. Returns whether there were
    any."""
    if not any(cell.spec.can_refit for cell in plan.cells):
        return False
    try:
        results = StudyResults.read(plan.runs.folder, plan.folder_name)
        leaders = {dataset: results.leader(dataset) for dataset in results.datasets}
    except DamagedError:  # of a row that this command leaves alone; the report names it
        return False
    names = []
    for dataset, leader in leaders.items():
        cells = _trained_cells(plan, dataset, leader)
        for cell in cells:
            cell.refit()
        if any(cell.waiting for cell in cells):
            names.append(f"{leader}{results.where(dataset)}")
    if names:
        shown = listed(names, most=20)
        announce(f"Training the leader once more, with the validation rows too: {shown}.")
    return bool(names)


def _trained_cells(plan: Plan, dataset: str, row: str | None) -> list[Cell]:
    """The row's finished cells, or for a combined row those of the members that it uses."""
    cells = [cell for cell in plan.cells if cell.spec.key[:2] == (dataset, row) and cell.complete]
    for derived in plan.derived_cells:
        if isinstance(derived, CombinedCell) and derived.key[:2] == (dataset, row):
            cells += [member.cell for run in derived.finals for member in derived.used_by(run)]
    return cells
