"""The mark on the rows of one ablation."""

import uuid
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Design:
    """One call of `grid` or `leave_one_out`. Its rows carry it, so that a study finds the factors
    however the rows are merged with others, renamed or wrapped."""

    factors: tuple[str, ...]
    call: str = field(default_factory=lambda: uuid.uuid4().hex)
