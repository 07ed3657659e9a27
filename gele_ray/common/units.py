"""Sizes, durations and counts as people read them."""

from collections.abc import Iterable, Sequence


def size(count: float) -> str:
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= scale:
            return f"{count / scale:.{1 if count < 10 * scale else 0}f} {unit}"
    return f"{count:.0f} B"


def duration(seconds: float) -> str:
    for unit, scale in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * scale:
            return f"{seconds / scale:,.0f} {unit}"
    return f"{seconds:.{1 if 0 < seconds < 1 else 0}f} s"


def milliseconds(seconds: float) -> str:
    return f"{float(f'{1000 * seconds:.3g}'):,g} ms"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(texts: Iterable[str], most: int = 6) -> str:
    """Quotes the first few labels or texts, and says how many more there are."""
    shown = [repr(text[:40]) for text in texts]
    return listed(shown, most) if len(shown) > most else ", ".join(shown)


def listed(items: Iterable[str], most: int | None = None) -> str:
    """Joins the items as in "A, B and C", or past `most` of them as in "A, B and 7 more"."""
    names = list(items)
    if most and len(names) > most:
        names[most:] = [f"{len(names) - most:,} more"]
    *first, last = names or [""]
    return " and ".join(filter(None, [", ".join(first), last]))


def set_off(name: str) -> str:
    """Quotes a name that has spaces, such as 'without dropout', so that a sentence can hold it."""
    return f"'{name}'" if " " in name else name


def place_name(line: int | str) -> str:
    return f"line {line}" if isinstance(line, int) else line


def place_names(lines: Sequence[int | str]) -> str:
    """Names the first few places, as in "line 3, 8, 12"."""
    names = ", ".join([place_name(lines[0]), *map(str, lines[1:5])])
    return f"{names}, ..." if len(lines) > 5 else names
