"""An export in words: the model card that is its README.md, and the sentences that it shares
with the command."""

import json
from typing import Any

from gele_ray.common.units import listed, plural
from gele_ray.inference.export import has_code
from gele_ray.report.formats import escape_markdown
from gele_ray.report.requirements import costs_text, promised_text
from gele_ray.report.row_notes import with_shares
from gele_ray.report.table import interval_text, points
from gele_ray.results.decisions import LEAST_TEXTS
from gele_ray.stats.metrics import metric_of, metric_title
from gele_ray.task.inputs import Inputs
from gele_ray.task.tasks import task_of

CARD = "README.md"
SHOWN_CLASSES = 30

_PYTHON = """\
from gele_ray import load_model

model = load_model("."{trust})  # this folder
print(model.predict({texts}))
"""
_ONNX = """\
import json
import os
import unicodedata

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or onnxruntime sends usage data

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

# Run this in the model's folder.
with open("labels.json", encoding="utf-8") as file:
    about = json.load(file)
tokenizer = Tokenizer.from_file("tokenizer.json")
if hasattr(tokenizer, "compile"):  # from tokenizers 1.0 on
    tokenizer = tokenizer.compile()
session = onnxruntime.InferenceSession("model.onnx")


def probabilities(texts):
    texts = [about["prefix"] + unicodedata.normalize("NFC", text.strip()) for text in texts]
    batch = tokenizer.encode_batch(texts)
    inputs = {{
        "input_ids": np.array([text.ids for text in batch], dtype=np.int64),
        "attention_mask": np.array([text.attention_mask for text in batch], dtype=np.int64),
    }}
    return session.run(None, inputs)[0]


def predict(texts, batch_size=32):
    batches = (texts[first : first + batch_size] for first in range(0, len(texts), batch_size))
    rows = (row for batch in batches for row in probabilities(batch))
    return [{answer} if text.strip() else None for text, row in zip(texts, rows)]


print(predict(["a text", "another"]))
"""
_ONE_LABEL = 'about["classes"][(row * about["weights"]).argmax()]'
_IN_ORDER = (
    'about["classes"][np.searchsorted(about["cuts"], np.average(about["places"], '
    'weights=(row * about["weights"]) ** about["temperature"]))]'
)
_SEVERAL_LABELS = '[about["classes"][i] for i in np.flatnonzero(row > about["thresholds"])]'


def model_card(description: dict[str, Any], train_rows: int, onnx_files: list[str]) -> str:
    """`description` is what the export's model.json holds. Only ONNX has `onnx_files`."""
    origin, classes = description["origin"], description["classes"]
    several, names = (
        not task_of(classes, description).classes_compete,
        listed(classes, most=SHOWN_CLASSES),
    )
    facts = [
        f"It gives a text {'any' if several else 'one'} of {len(classes):,} labels: {names}.",
        *_training(origin, train_rows),
        *origin["warnings"],
        _confidence(description["calibration"]),
    ]
    if description["thresholds"] and not several:
        facts.append("Its answer follows the labels' order, and need not be the likeliest one.")
    facts += threshold_facts(description)
    if promise := description.get("promise"):
        facts.append(promise_text(promise))
        facts.append(
            "With each text it gives `unfamiliar`, the share of the study's validation texts that "
            "look more like its training texts. Look at those over 0.95."
        )
    inputs = Inputs.from_json(description.get("inputs"))
    if not inputs.is_one_text and not onnx_files:
        facts.append(f"It reads {inputs}. Each must be given, and may be empty.")
    elif len(columns := description["text_columns"]) > 1 or "," in "".join(columns):
        facts.append(f"Its text is these columns, joined by spaces: {', '.join(columns)}.")
    if has_code(description) and not onnx_files:
        place = "members/*/source/" if origin["members"] else "source/"
        facts.append(f"Loading it runs the Python code in {place}. Read that before you trust it.")
    if origin["pretrained"]:
        facts.append(f"It is built on {origin['pretrained']}, whose licence applies to it.")
    settings = ", ".join(
        f"{name} = {value}" for name, value in origin["settings"].items() if value is not None
    )
    if settings:
        facts.append(f"Its family is {description['family']}, and its settings are: {settings}.")
    if onnx_files:
        needs = f"onnxruntime, tokenizers and numpy, with {listed(onnx_files)} in one folder"
        one = _IN_ORDER if description["thresholds"] else _ONE_LABEL
        snippet = _ONNX.format(answer=_SEVERAL_LABELS if several else one)
    else:
        needs = "gele-ray"
        trust = ", trust_code=True" if has_code(description) else ""
        texts = ["a text", "another"] if inputs.is_one_text else [inputs.example()]
        snippet = _PYTHON.format(trust=trust, texts=json.dumps(texts))
    return "\n".join(
        [
            f"# {escape_markdown(origin['model'])}: a text classifier\n",
            *(f"- {escape_markdown(fact)}" for fact in facts),
            f"\n## Use\n\nIt needs only {needs}, and no network.\n\n```python\n{snippet}```\n",
        ]
    )


def scores_text(origin: dict[str, Any]) -> str:
    parts = []
    for split, score in origin["scores"].items():
        ends = origin["intervals"].get(split)
        interval = f" (95% interval {interval_text(*ends)})" if ends else ""
        parts.append(f"{points(100 * score)} on {split}{interval}")
    return listed(parts) + ("" if origin["fold"] is None else ", over all folds")


def calibration_text(facts: dict[str, Any]) -> str:
    text = (
        f"Its confidences were calibrated on validation. On test they are off by "
        f"{100 * facts['after']:.1f} points on average, against {100 * facts['before']:.1f} before."
    )
    if not (worst := facts.get("farthest")):
        return text
    return (
        f"{text} The class that is farthest off is {worst['class']!r}: its {worst['answers']:,} "
        f"answers have a mean confidence of {worst['confidence']:.0%}, and {worst['right']:.0%} "
        "are right."
    )


def threshold_facts(description: dict[str, Any]) -> list[str]:
    """Says why an answer need not be the likeliest label, where a metric decides that."""
    if promised := description.get("promised"):
        return [promised_text("It", promised)]
    if "metric" in description and (costs := metric_of(description["metric"]).amounts):
        return [f"Its answers have the least expected cost, where {costs_text(costs)}."]
    tuned = "Its threshold was tuned on validation, so its answer need not be the likeliest label."
    return [tuned] if description["biases"] else []


def promise_text(promise: dict[str, Any]) -> str:
    answerer = "It answers" if promise["folds"] == 1 else "It and the other folds' models answer"
    return (
        f"It leaves uncertain texts unanswered, and with 95% confidence at most "
        f"{100 * promise['max_error']:g}% of its answers are wrong. {answerer} "
        f"{promise['answered'] / promise['held_out']:.0%} of {promise['held_out']:,} held-out "
        f"texts, with {plural(promise['errors'], 'error')}. The promise is for texts like the "
        "study's test set, and does not survive a shift in them."
    )


def _training(origin: dict[str, Any], train_rows: int) -> list[str]:
    """Says what the model was trained on, and whose its scores are."""
    scores = scores_text(origin)
    fold = f", fold {origin['fold']}" if origin["fold"] is not None else ""
    run = f"the study {origin['study']}{fold}, with seed {origin['seed']}"
    metric, version = metric_title(origin["metric"]), f"gele-ray {origin['gele_ray']}"
    facts = [f"It combines {with_shares(origin['members'])}."] if origin["members"] else []
    if rows := origin["refit_rows"]:
        return [
            *facts,
            f"It was trained on all {rows:,} labelled texts of {origin['dataset']}, by {version}, "
            f"with the settings and the number of steps found in {run}.",
            *origin["refit_changes"],
            "No text was left to test it, so the scores and the calibration here are the study's, "
            f"of the model that was trained on fewer texts: its {metric} is {scores}. On other "
            "text it may do worse.",
        ]
    return [
        *facts,
        f"It was trained on {train_rows:,} texts of {origin['dataset']}, in {run}, by {version}.",
        f"Its {metric} is {scores}. On other text it may do worse.",
    ]


def _confidence(calibration: dict[str, Any] | None) -> str:
    if calibration is None:
        return (
            "Its scores rank the labels, but are not calibrated probabilities, so it gives no "
            f"confidence. An export is calibrated where validation has {LEAST_TEXTS} texts or more."
        )
    return f"Its scores are calibrated probabilities. {calibration_text(calibration)}"
