"""Which rows of a study luck in the search can move, and whether a verdict covers that."""

from gele_ray.results.stored import StudyResults

LEAST_SEARCHES = 3  # from which a search, and no longer a seed, is the unit of a verdict


def depends_on_luck(results: StudyResults, dataset: str, model: str) -> bool:
    """Whether another search with the same budget could have chosen other settings."""
    cell = results.cell(dataset, model)
    if cell and cell.members:
        return any(depends_on_luck(results, dataset, member) for member in cell.members)
    if cell is None or len(cell.trials) < 2:
        return False
    return not (cell.enumerated and results.index.models[model].deterministic)


def by_search(results: StudyResults, dataset: str, model: str) -> bool:
    """Whether the model's verdicts take each search as one repeat."""
    enough = results.searches(dataset, model) >= LEAST_SEARCHES
    return enough and depends_on_luck(results, dataset, model)


def searched_once(results: StudyResults, dataset: str, model: str) -> list[str]:
    """The trained rows whose luck in the search this model's intervals leave out."""
    cell = results.cell(dataset, model)
    return [
        row
        for row in (cell and cell.members) or [model]
        if depends_on_luck(results, dataset, row) and not by_search(results, dataset, row)
    ]
