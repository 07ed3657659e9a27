"""The rows that `compare` offers, and what each name in `--models` stands for."""

from collections.abc import Callable
from dataclasses import replace
from difflib import get_close_matches
from functools import partial
from statistics import median
from typing import Any, TypeGuard, cast

from gele_ray import models
from gele_ray.common import paths
from gele_ray.common.errors import InputError, unknown
from gele_ray.encoders import known_encoders
from gele_ray.features.languages import Languages
from gele_ray.inference.export import is_export
from gele_ray.models.contract import LearnsNothing, Model
from gele_ray.models.derived import Derived
from gele_ray.models.spaces import Choice, Range, Space
from gele_ray.study.row import Row
from gele_ray.task.tasks import VERY_MANY_SCORES, has_many_classes
from gele_ray.training.job import AdaptationMethod

Rows = dict[str, Row | Derived]

MULTILINGUAL_ROW, MULTILINGUAL_DBERT_ROW = "MiniLM-multilingual", "DBERT-multilingual"
BLEND_ROW, COLUMNS_ROW, STACK_ROW = "Blend", "Columns", "Text+columns"
# The default study takes its rows in order of gain a second: see benchmarks/ladder.py.
LARGER_ENCODERS = ["E5-base", "E5-base:layers", "MPNet"]
PAPERS_ROWS = ["CNN", "DBERT", "RNN-CNN-S"]
FEW_LABELS = 64  # training texts of the median class, up to which SetFit is tried
SMALL_ROWS = 20_000  # below this, smaller batches give enough steps

_FEW_TRIALS: dict[str, Space] = {"top": {}, "lora": {"lr": Choice([5e-4, 1e-3, 2e-3])}}
_SUFFIXES: dict[str, Callable[[str], Model]] = {
    "": models.Embeddings,
    "layers": partial(models.Embeddings, layers=4, head="kernel"),
    "int8": partial(models.Embeddings, layers=4, head="kernel", int8=True),
    "ft": models.FineTuned,
    "lora": partial(models.FineTuned, lora=8),
    "top": models.TunedEmbeddings,
    "setfit": models.SetFit,
    "zero-shot": models.ZeroShot,
}
_SENTENCE_ENCODERS = {
    "MiniLM": known_encoders.MINILM,
    "E5": known_encoders.E5,
    "MPNet": known_encoders.MPNET,
    "E5-base": known_encoders.E5_BASE,
    MULTILINGUAL_ROW: known_encoders.MULTILINGUAL_MINILM,
}


def trains(row: Row | Derived) -> TypeGuard[Row]:
    return isinstance(row, Row) and not isinstance(row.model, LearnsNothing)


def is_quick(row: Row | Derived) -> bool:
    return not isinstance(row, Row) or row.model.schedule().is_one_step


def offered_rows(
    names: list[str] | None,
    class_sizes: list[int],
    languages: Languages,
    quick: bool = False,
    has_columns: bool = False,
    with_int8: bool = False,
) -> Rows:
    """The rows that were named, or else the default ones. With `quick`, names add to its rows."""
    english = languages.mostly_english
    menu = _menu(sum(class_sizes), english)
    if has_many_classes(len(class_sizes), sum(class_sizes)):  # whose fits are long, and ignore tol
        space = models.LinearSvm().default_space()
        menu["LSVM"] = Row(models.LinearSvm(), {name: space[name] for name in ("C", "loss")})
        if len(class_sizes) * sum(class_sizes) > VERY_MANY_SCORES:
            menu["NGRAM"] = Row(models.NgramSvm(), {"C": Choice([0.3, 1.0])})
    if quick:
        wanted = [*_quick_rows(languages, with_int8), *(names or []), BLEND_ROW]
    elif names:
        wanted = names
    else:
        wanted = [*_quick_rows(languages, with_int8), *_ladder(languages, class_sizes), BLEND_ROW]
    chosen = {name: menu.get(name) or _encoder_row(name, menu, english) for name in wanted}
    for name, row in chosen.items():
        if quick and not is_quick(row):
            raise InputError(f"{name} trains a network, so it is not quick. Leave out --quick.")
        if not names and trains(row) and (suffix := name.partition(":")[2]) in _FEW_TRIALS:
            chosen[name] = replace(row, space=_FEW_TRIALS[suffix])  # for an early answer
    return with_columns(chosen) if has_columns else chosen


def with_columns(rows: Rows) -> Rows:
    """Adds what is missing of the text alone, the columns alone, and both."""
    menu = _menu(0, english=True) | rows
    text = {name: row for name, row in rows.items() if isinstance(row, Row) and name != COLUMNS_ROW}
    if not any(row.can_be_stacked for row in text.values()):
        text["NGRAM"] = cast(Row, menu["NGRAM"])
    blend: Rows = {BLEND_ROW: models.Blend(tuple(text))} if len(text) > 1 else {}
    # Of rows that tie, the first is recommended, and one that needs less is the better choice.
    return {**text, **blend, COLUMNS_ROW: menu[COLUMNS_ROW], STACK_ROW: models.Stack(tuple(text))}


def input_comparisons(rows: Rows, pairs: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """Adds to the pairs both inputs against each alone, which tells whether the other matters."""
    stack = cast(models.Stack, rows[STACK_ROW])
    text = BLEND_ROW if BLEND_ROW in rows else next(iter(stack.rows or ()))
    own = [(STACK_ROW, text), (STACK_ROW, COLUMNS_ROW)]
    return [pair for pair in pairs if pair[::-1] not in own] + [p for p in own if p not in pairs]


def _quick_rows(languages: Languages, with_int8: bool) -> list[str]:
    suffixes = ["", ":layers", *([":int8"] if with_int8 else [])]
    frozen = [name + suffix for name in _small_encoders(languages) for suffix in suffixes]
    return ["LSVM", "MNB", "NGRAM", *frozen]


def _small_encoders(languages: Languages) -> list[str]:
    """Those for the language of most texts come first."""
    english = ["MiniLM", "E5"] if languages.has_english else []
    others = [MULTILINGUAL_ROW] if languages.has_foreign else []
    return english + others if languages.mostly_english else others + english


def _ladder(languages: Languages, class_sizes: list[int]) -> list[str]:
    """The rows that more time buys. Of the tuned encoders, halving keeps only the leading one."""

    def tuned(how: str) -> list[str]:
        return [f"{encoder}:{how}" for encoder in _small_encoders(languages)]

    names = tuned("top") + (LARGER_ENCODERS if languages.has_english else [])
    names += tuned("setfit") if median(class_sizes) <= FEW_LABELS else []
    names += tuned("lora") + PAPERS_ROWS
    if languages.has_foreign and languages.mostly_english:  # else DBERT is that
        names.append(MULTILINGUAL_DBERT_ROW)
    return names


def export_rows(names: list[str], **settings: Any) -> Rows:
    """Returns the rows of the names that are exports' folders. `settings` are `Exported`'s.

    A folder that has a row's name, such as E5, must be written as ./E5.
    """
    menu = _menu(0, english=True)
    return {
        name.rstrip("/"): models.Exported(name, **settings)
        for name in names
        if name and name not in menu and is_export(paths.resolve(name))
    }


def with_twins(rows: Rows, method: AdaptationMethod) -> tuple[Rows, list[tuple[str, str]]]:
    """Puts an adapted twin after each quick row. Returns all rows, and each twin with its row."""
    found, pairs = {}, []
    for name, row in rows.items():
        found[name] = row
        if is_quick(row) and trains(row) and not (row.train_rows or row.model.reads_columns):
            found[twin := f"{name}+adapted"] = replace(row, adapt=method)
            pairs.append((twin, name))
    if not pairs:
        raise InputError(
            "--adapt is for the quick models, such as NGRAM and E5. Add one to --models."
        )
    return found, pairs


def at_sizes(rows: Rows, sizes: list[int]) -> Rows:
    """Returns each row that trains at each size of the train split, and then with all of it."""
    sized: Rows = {}
    for name, row in rows.items():
        if trains(row):
            sized |= {_sized(name, size): replace(row, train_rows=size) for size in sizes}
        sized[name] = row
    if rows.get(BLEND_ROW) == models.Blend():  # it has no use for a row's smaller copies
        sized[BLEND_ROW] = models.Blend(tuple(n for n, row in rows.items() if isinstance(row, Row)))
    return sized


def curve_comparisons(rows: Rows, baseline: str, sizes: list[int]) -> list[tuple[str, str]]:
    """Pairs each row with the baseline at its size, and each whole one with its largest part.

    A blend trains on all rows, so it meets only whole rows.
    """

    def at(name: str, size: int | None) -> str:
        return _sized(name, size if trains(rows[name]) else None)

    others = [name for name in rows if name != baseline]
    pairs = [
        (at(name, size), at(baseline, size))
        for name in others
        for size in ([None] if {BLEND_ROW, STACK_ROW} & {name, baseline} else [None, *sizes])
    ]
    pairs += [(at(name, sizes[-1]), name) for name in rows]
    return [(model, other) for model, other in dict.fromkeys(pairs) if model != other]


def _sized(name: str, size: int | None) -> str:
    return f"{name}@{size}" if size else name


def _menu(rows: int, english: bool) -> Rows:
    menu: Rows = {
        "LSVM": Row(models.LinearSvm()),
        "MNB": Row(models.NaiveBayes()),
        "NGRAM": Row(models.NgramSvm()),
        BLEND_ROW: models.Blend(),
        COLUMNS_ROW: Row(models.Trees()),
        STACK_ROW: models.Stack(),
    }
    menu |= {name: Row(models.Embeddings(encoder)) for name, encoder in _SENTENCE_ENCODERS.items()}
    short = {"max_epochs": 10, "patience": 3} | ({"batch_size": 32} if rows < SMALL_ROWS else {})
    concat = [models.Gele(encoder1=first, mode="concat") for first in ("cnn", "rnn")]
    for gele in [*models.gele_grid().values(), *concat]:
        menu[gele.name] = _network_row(gele.but(**short), 0.1, 1.5)
    contextual, multilingual = models.contextual_grid(), known_encoders.MULTILINGUAL_DISTILBERT
    contextual[MULTILINGUAL_DBERT_ROW] = contextual["DBERT"].but(encoder=multilingual)
    for name, model in contextual.items():
        if "DBERT" in name and not english:
            model = model.but(encoder=multilingual)
        if model.fine_tune:
            menu[name] = _network_row(model.but(max_epochs=3), 1e-5, 1e-4)
        else:
            menu[name] = _network_row(model, 1e-4, 1e-2)
    return menu


def _network_row(model: Model, least_lr: float, most_lr: float) -> Row:
    lr = Range(least_lr, most_lr, log=True, step=None, integer=False)
    return Row(model, {"lr": lr, "dropout": Range(0, 0.5, log=False, step=None, integer=False)})


def _encoder_row(name: str, menu: Rows, english: bool) -> Row:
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
    return Row(_SUFFIXES[suffix](encoder))
