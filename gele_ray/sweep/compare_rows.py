"""The rows that `gele-ray compare` offers, and what each name in `--models` stands for."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from statistics import median
from typing import Any

import gele_ray.models
from gele_ray.common import paths
from gele_ray.common.errors import InputError, unknown
from gele_ray.data.labelled import stem
from gele_ray.features.languages import Languages
from gele_ray.inference.checks import is_export
from gele_ray.models import known_encoders
from gele_ray.models.capabilities import LearnsNothing
from gele_ray.models.contract import Model
from gele_ray.models.derived import Derived

MULTILINGUAL_ROW, MULTILINGUAL_DBERT_ROW = "MiniLM-multilingual", "DBERT-multilingual"
BLEND_ROW = "Blend"
# The default study takes its rows in order of gain a second: see benchmarks/ladder.py.
LARGER_ENCODERS, TUNINGS = ["E5-base", "MPNet"], ["lora", "top"]
PAPERS_ROWS = ["CNN", "DBERT", "RNN-CNN-S"]
FEW_LABELS = 64  # training texts of the median class, up to which SetFit is tried
SMALL_ROWS = 20_000  # below this, smaller batches give enough steps

_SPACES = {
    "Gele": '{"lr": tune.loguniform(0.1, 1.5), "dropout": tune.uniform(0, 0.5)}',
    "frozen": '{"lr": tune.loguniform(1e-4, 1e-2), "dropout": tune.uniform(0, 0.5)}',
    "tuned": '{"lr": tune.loguniform(1e-5, 1e-4), "dropout": tune.uniform(0, 0.5)}',
    "top": '{"lr": tune.choice([2e-4, 5e-4, 1e-3])}',
    "lora": '{"lr": tune.choice([5e-4, 1e-3, 2e-3])}',
}
_SUFFIXES: dict[str, tuple[str, dict[str, Any]]] = {
    "": ("Embeddings", {}),
    "ft": ("FineTuned", {}),
    "lora": ("FineTuned", {"lora": 8}),
    "top": ("FineTuned", {"top_layers": 3}),
    "setfit": ("SetFit", {}),
    "zero-shot": ("ZeroShot", {}),
}
_SENTENCE_ENCODERS = {
    "MiniLM": known_encoders.MINILM,
    "E5": known_encoders.E5,
    "MPNet": known_encoders.MPNET,
    "E5-base": known_encoders.E5_BASE,
    MULTILINGUAL_ROW: known_encoders.MULTILINGUAL_MINILM,
}


@dataclass(frozen=True)
class RowSource:
    """A model as a study file would spell it."""

    kind: str
    settings: dict[str, Any]
    space: str | None = None
    train_rows: int | None = None
    adapt: str | None = None

    def model(self) -> Model | Derived:
        built: Model | Derived = getattr(gele_ray.models, self.kind)(**self.settings)
        return built

    @property
    def trains(self) -> bool:
        return not isinstance(self.model(), Derived | LearnsNothing)

    @property
    def is_quick(self) -> bool:
        return not isinstance(model := self.model(), Model) or model.schedule().is_one_step

    def source(self) -> str:
        call = f"{self.kind}({', '.join(f'{k}={v!r}' for k, v in self.settings.items())})"
        extras = {
            "space": self.space,
            "train_rows": self.train_rows,
            "adapt": self.adapt and repr(self.adapt),
        }
        arguments = [call, *(f"{name}={value}" for name, value in extras.items() if value)]
        lines = "".join(f"            {argument},\n" for argument in arguments)
        return f"Row(\n{lines}        )" if arguments[1:] else call


def row_sources(
    names: list[str] | None, class_sizes: list[int], languages: Languages, quick: bool = False
) -> dict[str, RowSource]:
    """The rows that were named, or else the default ones. With `quick`, names add to its rows."""
    english = languages.mostly_english
    menu = _menu(sum(class_sizes), english)
    if quick:
        wanted = [*_quick_rows(languages), *(names or []), BLEND_ROW]
    elif names:
        wanted = names
    else:
        wanted = [*_quick_rows(languages), *_ladder(languages, class_sizes), BLEND_ROW]
    chosen = {name: menu.get(name) or _encoder_row(name, menu, english) for name in wanted}
    for name, row in chosen.items():
        if quick and not row.is_quick:
            raise InputError(f"{name} trains a network, so it is not quick. Leave out --quick.")
        if not names and (suffix := name.partition(":")[2]) in TUNINGS:
            chosen[name] = replace(row, space=_SPACES[suffix])  # few trials, for an early answer
    return chosen


def _quick_rows(languages: Languages) -> list[str]:
    return ["LSVM", "MNB", "NGRAM", *_small_encoders(languages)]


def _small_encoders(languages: Languages) -> list[str]:
    english = ["MiniLM", "E5"] if languages.has_english else []
    return [*english, MULTILINGUAL_ROW] if languages.has_foreign else english


def _ladder(languages: Languages, class_sizes: list[int]) -> list[str]:
    """The rows that more time buys. Of the tuned encoders, halving keeps only the leading one."""
    tunings = ["setfit", *TUNINGS] if median(class_sizes) <= FEW_LABELS else TUNINGS
    tuned = [f"{encoder}:{how}" for how in tunings for encoder in _small_encoders(languages)]
    names = [*(LARGER_ENCODERS if languages.has_english else []), *tuned, *PAPERS_ROWS]
    if languages.has_foreign and languages.mostly_english:  # else DBERT is that
        names.append(MULTILINGUAL_DBERT_ROW)
    return names


def export_rows(names: list[str], **flags: bool | str | None) -> dict[str, RowSource]:
    """Returns the rows of the names that are exports' folders. `flags` are `Exported`'s.

    A folder that has a row's name, such as E5, must be written as ./E5.
    """
    given = {flag: value for flag, value in flags.items() if value}
    return {
        name.rstrip("/"): RowSource("Exported", {"folder": name, **given})
        for name in names
        if name and name not in _menu(0, english=True) and is_export(paths.resolve(name))
    }


def outside_rows(entries: list[str], taken: Collection[str]) -> dict[str, RowSource]:
    """Returns the rows of `--predictions`, each given as NAME=FILE or as a FILE that names it."""
    rows: dict[str, RowSource] = {}
    for entry in entries:
        name, _, file = entry.partition("=")
        if not file or paths.resolve(entry).exists():
            name, file = stem(Path(entry)), entry
        if name in rows or name in taken:
            raise InputError(f"Two rows would be named {name!r}. Use --predictions NAME={file}.")
        rows[name] = RowSource("Predictions", {"file": file})
    return rows


def with_twins(
    rows: dict[str, RowSource], method: str
) -> tuple[dict[str, RowSource], list[tuple[str, str]]]:
    """Puts an adapted twin after each quick row. Returns all rows, and each twin with its row."""
    found, pairs = {}, []
    for name, row in rows.items():
        found[name] = row
        if row.is_quick and row.trains and not row.train_rows:
            found[twin := f"{name}+adapted"] = replace(row, adapt=method)
            pairs.append((twin, name))
    if not pairs:
        raise InputError(
            "--adapt is for the quick rows, such as NGRAM and E5. Add one to --models."
        )
    return found, pairs


def at_sizes(rows: dict[str, RowSource], sizes: list[int]) -> dict[str, RowSource]:
    """Returns each row that trains at each size of the train split, and then with all of it."""
    sized = {
        _sized(name, size): replace(row, train_rows=size)
        for name, row in rows.items()
        for size in ([*sizes, None] if row.trains else [None])
    }
    if sizes and BLEND_ROW in rows:  # it has no use for a row's smaller copies
        whole = [name for name, row in rows.items() if isinstance(row.model(), Model)]
        sized[BLEND_ROW] = RowSource("Blend", {"rows": whole})
    return sized


def curve_comparisons(
    rows: dict[str, RowSource], baseline: str, sizes: list[int]
) -> list[tuple[str, str]]:
    """Pairs each row with the baseline at its size, and each whole one with its largest part.

    A blend trains on all rows, so it meets only whole rows.
    """

    def at(name: str, size: int | None) -> str:
        return _sized(name, size if rows[name].trains else None)

    others = [name for name in rows if name != baseline]
    pairs = [
        (at(name, size), at(baseline, size))
        for name in others
        for size in ([None] if BLEND_ROW in (name, baseline) else [None, *sizes])
    ]
    pairs += [(at(name, sizes[-1]), name) for name in rows]
    return [(model, other) for model, other in dict.fromkeys(pairs) if model != other]


def _sized(name: str, size: int | None) -> str:
    return f"{name}@{size}" if size else name


def _menu(rows: int, english: bool) -> dict[str, RowSource]:
    menu = {"LSVM": RowSource("LinearSvm", {}), "MNB": RowSource("NaiveBayes", {})}
    menu |= {"NGRAM": RowSource("NgramSvm", {}), BLEND_ROW: RowSource("Blend", {})}
    for name, encoder in _SENTENCE_ENCODERS.items():
        menu[name] = RowSource("Embeddings", {"encoder": encoder})
    short: dict[str, Any] = {"max_epochs": 10, "patience": 3}
    short |= {"batch_size": 32} if rows < SMALL_ROWS else {}
    concat = [gele_ray.models.Gele(encoder1=first, mode="concat") for first in ("cnn", "rnn")]
    for gele in [*gele_ray.models.gele_grid().values(), *concat]:
        shape = {"encoder1": gele.encoder1, "mode": gele.mode} if gele.encoder1 else {}
        settings = {**shape, "encoder2": gele.encoder2, **short}
        menu[gele.name] = RowSource("Gele", settings, _SPACES["Gele"])
    for name, model in gele_ray.models.contextual_grid().items():
        settings = {"fine_tune": model.fine_tune, "head": model.head}
        if "DBERT" in name and not english:
            settings["encoder"] = known_encoders.MULTILINGUAL_DISTILBERT
        settings |= {"max_epochs": 3} if model.fine_tune else {}
        space = _SPACES["tuned" if model.fine_tune else "frozen"]
        menu[name] = RowSource(type(model).__name__, settings, space)
    multilingual = {**menu["DBERT"].settings, "encoder": known_encoders.MULTILINGUAL_DISTILBERT}
    menu[MULTILINGUAL_DBERT_ROW] = replace(menu["DBERT"], settings=multilingual)
    return menu


def _encoder_row(name: str, menu: dict[str, RowSource], english: bool) -> RowSource:
    """The row for a Hub name or a folder, with or without a suffix such as `:lora`."""
    encoder, suffix = name, ""
    if ":" in name and not paths.resolve(name).is_dir():
        encoder, _, suffix = name.rpartition(":")
    if suffix not in _SUFFIXES:
        raise unknown("suffix", suffix, list(_SUFFIXES)[1:], name)
    dbert = known_encoders.DISTILBERT if english else known_encoders.MULTILINGUAL_DISTILBERT
    short_names = {"DBERT": dbert, MULTILINGUAL_DBERT_ROW: known_encoders.MULTILINGUAL_DISTILBERT}
    encoder = {**_SENTENCE_ENCODERS, **short_names}.get(encoder, encoder)
    if "/" not in encoder and not (encoder and paths.resolve(encoder).is_dir()):
        # The few Hub names without an owner, such as roberta-base, are all in lower case.
        resembles_a_row = get_close_matches(encoder, [row.lower() for row in menu], cutoff=0.75)
        if resembles_a_row or not encoder.islower():
            raise unknown("model", encoder, menu, "--models")
    kind, settings = _SUFFIXES[suffix]
    return RowSource(kind, {"encoder": encoder, **settings})
