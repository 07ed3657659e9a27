"""Writes the two reference pages that come from the code's own help: `make reference`."""

import argparse
import inspect
import re
from dataclasses import fields, is_dataclass
from pathlib import Path

import gele_ray
import gele_ray.data
import gele_ray.models
from gele_ray.cli.main import command_parser
from gele_ray.export.predictor import Predictor
from gele_ray.models.contract import Model
from gele_ray.testing import check_model

FOLDER = Path(__file__).with_name("reference")
MADE = "<!-- `make reference` writes this page from the code's help. -->"
COMMANDS_OPENING = """\
# Commands

`gele-ray COMMAND --help` prints the same. Results go to stdout, and progress to stderr. The exit
status is 0 when done or paused, 1 if a run failed, 2 for bad input and 130 when stopped."""
PYTHON_OPENING = """\
# Python

`help(NAME)` prints the same. Bad input raises `InputError`, and a fault that ends a sweep
`SweepError`."""
MODELS_OPENING = """\
A model is a frozen set of settings, and `model.but(lr=0.5)` is a changed copy. A search can vary
any setting but the pretrained files. Each setting is explained where it first appears."""
PARTS = {
    "Studies: `gele_ray`": (
        gele_ray,
        "Study Search Row grid leave_one_out compare run_study read_results Results TextClassifier "
        "load_model significance training_run",
    ),
    "Datasets: `gele_ray.data`": (gele_ray.data, " ".join(gele_ray.data.__all__)),
    "Models: `gele_ray.models`": (
        gele_ray.models,
        "LinearSvm NaiveBayes NgramSvm Embeddings TunedEmbeddings SetFit ZeroShot FineTuned Blend "
        "Trees Stack Predictions Exported Gele gele_grid Transformer Elmo contextual_grid "
        "from_function from_torch from_sklearn",
    ),
}
PREDICTING = "predict predict_with_confidence probabilities answers stream explain"


def commands(parser, name="gele-ray"):
    """Yields each command's full name, its help and its parser."""
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for choice in action._choices_actions:
                inner = action.choices[choice.dest]
                if inner.get_default("run"):
                    yield f"{name} {choice.dest}", choice.help, inner
                yield from commands(inner, f"{name} {choice.dest}")


def spelling(action):
    names = ", ".join(action.option_strings)
    if action.nargs == 0:
        return names
    value = action.metavar or "|".join(action.choices or [action.dest.upper()])
    return f"{names} {value}".strip()


def sentence(words):
    return f"{words[0].upper()}{words[1:]}."


def commands_page():
    lines, described = [MADE, COMMANDS_OPENING], set()
    for name, about, parser in commands(command_parser()):
        lines += [f"\n## {name}\n", f"{sentence(about)}\n"]
        repeated = []
        for group in parser._action_groups:
            new = []
            for action in group._group_actions:
                if isinstance(action, argparse._HelpAction | argparse._SubParsersAction):
                    continue
                if (key := (spelling(action), action.help)) in described:
                    repeated.append(f"`{(action.option_strings or [action.metavar])[0]}`")
                else:
                    described.add(key)
                    new.append(f"- `{key[0]}`: {action.help.replace('%%', '%')}")
            if new and group not in parser._action_groups[:2]:
                lines.append(f"\n{sentence(group.title).removesuffix('.')}:\n")
            lines += new
        lines += [f"\nAs above: {', '.join(repeated)}."] if repeated else []
    return page(lines)


def parsed(documented):
    """Returns the prose of its own docstring, and the description of each attribute."""
    prose, _, rest = inspect.cleandoc(documented.__doc__).partition("\n\nAttributes:\n")
    entries = re.findall(r"^    (\w+): (.*(?:\n        .*)*)", rest, re.MULTILINE)
    return prose, {name: " ".join(words.split()) for name, words in entries}


def signature(name, value):
    """Its arguments with their defaults, and without their types."""
    parameters = inspect.signature(value).parameters.values()
    hidden = {item.name for item in fields(value) if not item.repr} if is_dataclass(value) else ()
    shown = [p.replace(annotation=p.empty) for p in parameters if p.name not in (*hidden, "self")]
    return f"`{name}{inspect.Signature(shown)}`".replace("<factory>", "{}")


def settings_lines(kind, described):
    """A line for each setting that has not been described in the same words before."""
    meanings = {}
    for base in reversed(kind.__mro__[:-1]):
        meanings |= parsed(base)[1] if base.__doc__ else {}
    for name in (item.name for item in fields(kind) if item.repr):
        if (name, meaning := meanings.get(name, shared_meanings().get(name))) not in described:
            assert meaning, f"The docstring of {kind.__name__} does not describe {name}."
            described.add((name, meaning))
            yield f"- `{name}`: {meaning}"


def shared_meanings():
    return parsed(Model)[1]


def members_lines(kind, names):
    for name in names:
        member = getattr(kind, name)
        shown = f"`{name}`" if isinstance(member, property) else signature(name, member)
        yield f"- {shown}: {' '.join(member.__doc__.split())}"


def python_page():
    lines, described = [MADE, PYTHON_OPENING], set()
    for title, (module, names) in PARTS.items():
        lines += [f"\n## {title}\n", MODELS_OPENING * (module is gele_ray.models)]
        for name in names.split():
            value = getattr(module, name)
            has_signature = is_dataclass(value) or not isinstance(value, type)
            lines += [f"\n### {name}\n", f"{signature(name, value)}\n" * has_signature]
            lines.append(f"{parsed(value)[0]}\n")
            if is_dataclass(value):
                lines += settings_lines(value, described)
            elif value is gele_ray.Results:
                lines += members_lines(value, (n for n in vars(value) if not n.startswith("_")))
            elif value is gele_ray.load_model:
                lines += members_lines(Predictor, PREDICTING.split())
    lines += ["\n## Testing: `gele_ray.testing`\n", f"{signature('check_model', check_model)}\n"]
    return page([*lines, parsed(check_model)[0]])


def page(lines):
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).rstrip() + "\n"


PAGES = {"commands.md": commands_page, "python.md": python_page}

if __name__ == "__main__":
    for file, make in PAGES.items():
        (FOLDER / file).write_text(make(), encoding="utf-8")
