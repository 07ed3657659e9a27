"""Which phrases decided a prediction, in the terminal and as HTML."""

from dataclasses import dataclass, field
from html import escape
from typing import Any

import numpy as np

from gele_ray.features.tokenizers import split_words
from gele_ray.models.classifier import Attribution
from gele_ray.report.formats import one_line
from gele_ray.report.table import Highlight
from gele_ray.task.inputs import COLUMN_MARK, PAIR_MARK, Inputs, Parts

PHRASES = 3
STRONG = 0.5  # of the largest weight or attention
OMITTED_WORDS = 300  # explaining by leaving words out costs one prediction each


def omissions(text: str, inputs: Inputs) -> tuple[list[str], str, dict[int, str]]:
    """Returns the words to show of an input, the input that they are left out of, and by each one's
    place the input without it. A column counts as one word, and the marks are never left out."""
    texts, columns = inputs.parts(text)
    sides = [split_words(side) for side in texts]
    texts = [" ".join(words) for words in sides]
    shown: list[str] = []
    without: dict[int, str] = {}

    def joined(texts: list[str], columns: list[str]) -> str:
        return texts[0] if inputs.is_one_text else inputs.of_parts(Parts(texts, columns))

    for side, words in enumerate(sides):
        shown += [PAIR_MARK] if side else []
        others = sum(map(len, sides)) - len(words)
        for n, word in enumerate(words[: max(OMITTED_WORDS - others, OMITTED_WORDS // len(sides))]):
            rest = " ".join(words[:n] + words[n + 1 :])
            without[len(shown)] = joined(_with(texts, side, rest), columns)
            shown.append(word)
    for n, (column, value) in enumerate(zip(inputs.columns, columns, strict=True)):
        shown += [COLUMN_MARK, f"{column.name}: {value}".strip()]
        without[len(shown) - 1] = joined(texts, _with(columns, n, ""))
    return shown, joined(texts, columns), without


def _with(values: list[str], place: int, value: str) -> list[str]:
    return [*values[:place], value, *values[place + 1 :]]


@dataclass(frozen=True)
class Explanation:
    """Why a text got one label. Any further labels of a multi-label model are in `others`."""

    predicted: Any  # a label; None for an empty text, or one to which no label applies
    confidence: float | None  # None unless the model is calibrated
    method: str
    words: list[str]
    weights: list[float]  # each word's push towards the predicted class; below 0, against it
    attention: list[float] | None  # Encoder1's, where it has any
    phrases: list[tuple[str, float]]  # the strongest that do not overlap
    others: list["Explanation"] = field(default_factory=list)

    @classmethod
    def of(cls, predicted: Any, confidence: float | None, reasons: Attribution) -> "Explanation":
        words, weights = reasons.words, np.zeros(len(reasons.words))
        phrases: list[tuple[str, float]] = []
        taken = np.zeros(len(words), dtype=bool)
        for (start, end), push in sorted(reasons.spans.items(), key=lambda item: -item[1]):
            weights[start:end] += push / (end - start)
            if push > 0 and len(phrases) < PHRASES and not taken[start:end].any():
                taken[start:end] = True
                phrases.append((" ".join(words[start:end]), push))
        found = weights.tolist()
        return cls(predicted, confidence, reasons.method, words, found, reasons.attention, phrases)

    @property
    def columns(self) -> list[tuple[str, float]]:
        """Each column, as `name: value`, with its push towards the class; the strongest first."""
        marked = zip(self.words, self.words[1:], self.weights[1:], strict=False)
        found = [(word, push) for mark, word, push in marked if mark == COLUMN_MARK and ":" in word]
        return sorted(found, key=lambda column: -column[1])

    def highlight(self) -> Highlight:
        """Attention is marked only where it is well above an even spread."""
        pushes, attention = _relative(self.weights), self.attention or [0.0] * len(self.words)
        least = max(STRONG * max(attention, default=0), 1.5 / max(len(attention), 1))
        return Highlight(self.words, [p >= STRONG for p in pushes], [a >= least for a in attention])

    def __str__(self) -> str:
        return self.to_terminal(colour=False)

    def to_terminal(self, colour: bool) -> str:
        marked = self.highlight()
        marks = ("\x1b[1;31m{}\x1b[22;39m", "\x1b[4m{}\x1b[24m") if colour else ("[{}]", "_{}_")
        legend = f"{marks[0].format('decided')} by {self.method}"
        if self.attention is not None:
            legend += f"; {marks[1].format('attended to')} by Encoder1"
        pushes = dict(self.phrases) | dict(self.columns)
        phrases = [f"  {push:+.2f}  {one_line(phrase)}" for phrase, push in pushes.items()]
        heading = one_line(self._label()) + self._certainty()
        lines = [heading, "", marked.render(one_line, *marks), "", *phrases, "", legend]
        return "\n\n".join(["\n".join(lines), *(o.to_terminal(colour) for o in self.others)])

    def _label(self) -> str:
        if self.predicted is not None:
            return str(self.predicted)
        return "No label applies to this text." if self.words else "No text, so no prediction."

    def _certainty(self) -> str:
        if self.confidence is None:
            return ""
        return f" ({min(self.confidence, 0.999):.1%})"  # rounding must not make it a certainty

    def _repr_html_(self) -> str:
        spans = []
        attended = self.highlight().attended
        for word, push, wavy in zip(self.words, _relative(self.weights), attended, strict=True):
            tint = "213 94 0" if push > 0 else "0 114 178"
            style = f"background:rgb({tint}/{0.7 * abs(push):.2f});padding:.15em .1em"
            if wavy:
                style += ";text-decoration:underline wavy;text-underline-offset:.25em"
            spans.append(f'<span style="{style}">{escape(one_line(word))}</span>')
        legend = f"Red speaks for this class and blue against it, by {self.method}."
        if self.attention is not None:
            legend += " Waves mark what Encoder1 attended to."
        return (
            f"<p><b>{escape(self._label())}</b>{self._certainty()}</p>"
            f'<p style="line-height:2">{" ".join(spans)}</p><p><small>{escape(legend)}</small></p>'
        ) + "".join(other._repr_html_() for other in self.others)

    def to_html(self) -> str:
        return (
            '<!DOCTYPE html>\n<html lang="en"><meta charset="utf-8"><title>Explanation</title>'
            '<link rel="icon" href="data:,"><body style="max-width:45rem;margin:3rem auto;'
            f'font:17px system-ui,sans-serif">{self._repr_html_()}</body></html>\n'
        )


def _relative(values: list[float]) -> list[float]:
    largest = max(map(abs, values), default=0) or 1
    return [value / largest for value in values]
