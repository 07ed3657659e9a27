"""Search spaces: Ray Tune's primitives, read into plain values."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from gele_ray.common.errors import InputError

EDGE_SHARE = 0.05  # of a range, at each end


@dataclass(frozen=True)
class Choice:
    values: list[Any]

    def size(self) -> float:
        return len(self.values)

    def points(self) -> list[Any]:
        return self.values

    def extremes(self) -> list[Any]:
        return self.values

    def holds(self, value: Any) -> bool:
        return value in self.values

    def edge_at(self, value: Any) -> float | None:
        """The end that the value is, of three or more numbers."""
        is_ordered = len(self.values) > 2 and all(type(v) in (int, float) for v in self.values)
        return value if is_ordered and value in (min(self.values), max(self.values)) else None

    def position(self, value: Any) -> float:
        """From 0 at the first value to 1 at the last."""
        return self.values.index(value) / max(len(self.values) - 1, 1)


@dataclass(frozen=True)
class Range:
    """From `low` to `high` inclusive; whole numbers if `integer`."""

    low: float
    high: float
    log: bool
    step: float | None
    integer: bool

    def size(self) -> float:
        return round((self.high - self.low) / self.step) + 1 if self.step else math.inf

    def points(self) -> list[Any]:
        assert self.step
        return [self.snap(self.low + i * self.step) for i in range(int(self.size()))]

    def extremes(self) -> list[Any]:
        if self.step:
            return [self.low, self.high]
        return [math.nextafter(self.low, self.high), math.nextafter(self.high, self.low)]

    def holds(self, value: Any) -> bool:
        if not isinstance(value, int | float) or not self.low <= value <= self.high:
            return False
        steps = (value - self.low) / self.step if self.step else 0
        return math.isclose(steps, round(steps), abs_tol=1e-9)

    def edge_at(self, value: float) -> float | None:
        """The end that the value lies close to, if any."""
        position = self.position(value)
        if self.size() < 3 or EDGE_SHARE < position < 1 - EDGE_SHARE:
            return None
        return self.low if position < 0.5 else self.high

    def position(self, value: float) -> float:
        """From 0 at `low` to 1 at `high`, on the range's own scale."""
        low, high, value = map(math.log if self.log else float, (self.low, self.high, value))
        return (value - low) / ((high - low) or 1)

    def snap(self, value: float) -> float:
        """Six digits: readable, and the same on machines whose `exp` differs in the last bit."""
        if self.integer:
            return round(value)
        return min(max(float(f"{value:.{12 if self.step else 6}g}"), self.low), self.high)


Space = dict[str, Choice | Range]


def read_space(space: Mapping[str, Any]) -> Space:
    if not isinstance(space, Mapping):
        raise InputError(f"A search space must be a dict of settings, not {space!r}.")
    return {name: _read(name, domain) for name, domain in sorted(space.items())}


def size(space: Space) -> float:
    """How many settings there are to try."""
    return math.prod(dimension.size() for dimension in space.values()) if space else 0


def describe(space: Space) -> dict[str, Any]:
    return {name: asdict(dimension) for name, dimension in space.items()}


def from_described(described: dict[str, Any]) -> Space:
    return {
        name: Choice(**dimension) if "values" in dimension else Range(**dimension)
        for name, dimension in described.items()
    }


def value_in_words(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def settings_in_words(params: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} {value_in_words(value)}" for name, value in params.items())


def in_words(described: dict[str, Any]) -> str:
    """What `describe` gives, as a person reads it."""
    parts = (f"{name} {describe_dimension(dimension)}" for name, dimension in described.items())
    return "; ".join(parts) or "none"


def describe_dimension(described: dict[str, Any]) -> str:
    """One entry of `describe`, in words."""
    if "values" in described:
        return ", ".join(f"{v:g}" if isinstance(v, float) else str(v) for v in described["values"])
    manner = ", log scale" if described["log"] else ""
    manner += f", step {described['step']:g}" if described["step"] else ""
    return f"{described['low']:g} to {described['high']:g}{manner}"


def _read(name: str, domain: Any) -> Choice | Range:
    if isinstance(domain, Choice | Range):  # as `compare` gives them, which needs no Ray for it
        return domain
    from ray.tune.search import sample  # which whoever made the domain has imported already

    if isinstance(domain, sample.Categorical) and domain.categories:
        try:
            spellings = [json.dumps(value, default=_number) for value in domain.categories]
        except TypeError:
            raise InputError(
                f"The choices for {name!r} must be numbers, text, True, False, None or lists of "
                f"them, not {domain.categories!r}."
            ) from None
        return Choice([json.loads(spelling) for spelling in dict.fromkeys(spellings)])
    if isinstance(domain, sample.Float | sample.Integer):
        sampler: Any = domain.sampler or sample.Uniform()
        step: Any = None
        if isinstance(sampler, sample.Quantized):
            sampler, step = sampler.sampler, sampler.q
        log, integer = isinstance(sampler, sample.LogUniform), isinstance(domain, sample.Integer)
        if isinstance(sampler, sample.Uniform) or (log and step is None):
            low, high = domain.lower, domain.upper
            if integer and step is None:
                high, step = high - 1, 1  # randint leaves its upper end out
            elif integer:
                low, high = math.ceil(low / step) * step, high // step * step
            if low > high or (low == high and not step):
                raise InputError(f"The range for {name!r} is empty: {low} to {domain.upper}.")
            return Range(low, high, log, step, integer)
    raise InputError(
        f"The search space gives {name!r} as {domain!r}. Use tune.choice, uniform, loguniform, "
        "quniform, randint, lograndint or qrandint; set a fixed value on the model instead."
    )


def _number(value: Any) -> Any:
    if hasattr(value, "item"):  # numpy's scalars
        return value.item()
    raise TypeError
