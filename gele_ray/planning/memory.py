"""Refuses a run that this machine's memory cannot hold, before anything is trained."""

from gele_ray.common import units
from gele_ray.common.errors import InputError
from gele_ray.planning.work import Work

# Each is a little less than what was measured, so that no run is refused that would fit.
COPIES_OF_FEATURES = 4  # in a fit of all rows at once
BYTES_PER_TRAIN_LABEL, BYTES_PER_VALIDATION_LABEL = 1, 12  # multi-label: for each text and label


def check_memory(work: Work, available: float) -> None:
    if (needed := _least_bytes(work)) > available:
        raise InputError(
            f"{work.name} needs at least {units.size(needed)} of memory for the {work.rows:,} "
            f"training rows and {work.classes:,} classes of {work.dataset}, and this machine "
            f"allows {units.size(available)}. Use fewer rows with --max-train and --max-test, "
            "or leave that row out with --models."
        )


def _least_bytes(work: Work) -> float:
    """What grows with the data. The fits themselves bound the size of their weights."""
    if work.cell is None:
        return 0
    model, splits, total = work.model, work.cell.spec.corpus.splits, 0.0
    if model.schedule().batch_size is None:
        total += COPIES_OF_FEATURES * work.rows * model.featurizer().stored_bytes(work.words)
    if splits["train"].task.fits_thresholds:
        total += work.classes * work.rows * BYTES_PER_TRAIN_LABEL
        total += work.classes * splits["validation"].rows * BYTES_PER_VALIDATION_LABEL
    return total
