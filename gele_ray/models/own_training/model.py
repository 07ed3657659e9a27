"""The settings `loss`, `optimizer` and `schedule`, and those that their further arguments make."""

import inspect
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

from gele_ray.common.errors import InputError, unknown
from gele_ray.models.contract import Model
from gele_ray.models.settings import NOT_PLAIN, plain, required_plain, with_tuples
from gele_ray.models.source.code import Code

CALLS = {
    "loss": "loss(logits, labels)",
    "optimizer": "optimizer(module, lr)",
    "schedule": "schedule(optimizer, steps)",
}
# `schedule` cannot be a field, as it is a method of every model.
MODULES_FIELDS = {role: f"{role}_code" for role in CALLS}
# A function takes the place of the code that reads this setting, and may have it as an argument.
_TAKES_OVER = {"optimizer": "weight_decay", "schedule": "warmup"}


class Functions(NamedTuple):
    """The user's functions with their settings filled in. None leaves the family's own."""

    loss: partial[Any] | None = None
    optimizer: partial[Any] | None = None
    schedule: partial[Any] | None = None
    loss_takes_weights: bool = False


@dataclass(frozen=True, kw_only=True)
class OwnTraining(Model):
    """A model that trains with a user's functions. Their further arguments are settings.

    Those stay settings, though unused, when their function is left out, so that one search space
    or grid serves all the rows of an ablation.
    """

    function_fields: ClassVar[Mapping[str, str]]  # by role, the field that holds its code

    function_takes: dict[str, list[str]] = field(default_factory=dict, repr=False)  # by role
    function_defaults: dict[str, Any] = field(default_factory=dict, repr=False)  # as in the code
    function_arguments: dict[str, Any] = field(default_factory=dict, repr=False)  # where others

    def __post_init__(self) -> None:
        super().__post_init__()
        weighs = "class_weight" in self.function_takes.get("loss", ["class_weight"])
        if getattr(self, "class_weight", None) and not weighs:
            raise InputError(
                f"The loss {self.settings()['loss']} would ignore class_weight. Give it an "
                "argument `class_weight=None`, which gets a tensor with each class's weight."
            )

    @property
    def owner(self) -> str:
        """What a message calls it."""
        return type(self).__name__

    def roles(self) -> dict[str, Code | None]:
        """Its functions. One is missing where a user's module has an argument of that name."""
        others = super().settings()
        return {
            r: getattr(self, name) for r, name in self.function_fields.items() if r not in others
        }

    def but(self, **changes: Any) -> Self:
        changes = self.as_fields(changes)
        known = self.settings() | changes["function_defaults"]
        for name in changes.keys() - known.keys() - {item.name for item in fields(self)}:
            raise unknown("setting", name, known, self.owner)
        return super().but(**changes)

    def as_fields(self, changes: dict[str, Any]) -> dict[str, Any]:
        """Turns changes of the functions and of their arguments into changes of fields."""
        changes, codes, others = dict(changes), self.roles(), super().settings()
        given = {role: changes.pop(role) for role in codes if role in changes}
        takes = {role: names for role, names in self.function_takes.items() if role not in given}
        # A setting that a function has taken over goes back to the family when that one leaves.
        left = others.keys() - {name for names in takes.values() for name in names}
        defaults = {name: v for name, v in self.function_defaults.items() if name not in left}
        arguments = {name: v for name, v in self.function_arguments.items() if name not in left}
        ours = {item.name for item in fields(self)}
        for role, function in given.items():
            codes[role] = code = None if function is None else _code_of(role, function)
            if code is None:
                continue
            taken = {*others, *codes, *(name for names in takes.values() for name in names)}
            free = {"class_weight"} if role == "loss" else {_TAKES_OVER[role]} & ours
            found = _further_arguments(role, code, (taken | ours) - free)
            takes[role] = list(found)
            for name, default in found.items():
                if name == "class_weight":
                    continue
                is_required = default is inspect.Parameter.empty
                if name in others and (is_required or others[name] != getattr(type(self), name)):
                    arguments[name] = others[name]
                if is_required and name not in changes | arguments:
                    raise InputError(
                        f"The {role} {code.title} needs a value for {name}. Give it a default."
                    )
                defaults[name] = None if is_required else default
        for name in changes.keys() & defaults.keys():
            arguments[name] = required_plain(changes.pop(name), f"The setting {name}")
        arguments = {name: v for name, v in sorted(arguments.items()) if v != defaults[name]}
        for role, code in codes.items():
            if code or role in given:
                own = {name: arguments[name] for name in takes.get(role, []) if name in arguments}
                changes.setdefault(self.function_fields[role], code and code.with_arguments(own))
        return changes | {
            "function_takes": takes,
            "function_defaults": defaults,
            "function_arguments": arguments,
        }

    def settings(self) -> dict[str, Any]:
        titles = {role: code and code.title for role, code in self.roles().items()}
        return {**super().settings(), **titles, **self.function_defaults, **self.function_arguments}

    def hashed_settings(self, without: Iterable[str] = ()) -> dict[str, Any]:
        """The functions and their defaults are in the code's hash already."""
        as_written = self.function_defaults.keys() - self.function_arguments.keys()
        return super().hashed_settings({*without, *self.roles(), *as_written})

    def code_keys(self) -> dict[str, str]:
        roles = {name: role for role, name in self.function_fields.items()}
        return {roles.get(name, name): key for name, key in super().code_keys().items()}

    def unused_settings(self) -> set[str]:
        replaced = {name for role, name in _TAKES_OVER.items() if role in self.function_takes}
        used = {name for names in self.function_takes.values() for name in names}
        return (
            self.function_defaults.keys() | (replaced & {item.name for item in fields(self)})
        ) - used

    def remarks(self) -> list[str]:
        return [
            f"Its {role} has no argument {name}, so that setting has no effect."
            for role, name in _TAKES_OVER.items()
            if name in self.unused_settings()
            if getattr(self, name, None) != getattr(type(self), name, None)
        ]

    def functions(self) -> Functions:
        """Loads them, which runs the user's code."""
        values, bound = self.function_defaults | self.function_arguments, {}
        for role, code in self.roles().items():
            if code:
                own = {
                    name: with_tuples(values[name])
                    for name in self.function_takes[role]
                    if name in values
                }
                bound[role] = partial(code.load(), **own)
        return Functions(
            **bound, loss_takes_weights="class_weight" in self.function_takes.get("loss", [])
        )


def functions_in_words(settings: Mapping[str, Any], optimiser: str, schedule: str = "") -> str:
    """Says what a model is trained with, by the family's own words for what is not the user's."""
    parts = {"optimizer": optimiser, "schedule": schedule, "loss": ""}
    parts |= {role: f"the {role} {settings[role]}" for role in parts if settings.get(role)}
    return ", ".join(filter(None, parts.values()))


def _code_of(role: str, function: Any) -> Code:
    if isinstance(function, Code):
        return function
    if not callable(function):
        raise InputError(f"The {role} must be a function, {CALLS[role]}, not {function!r:.80}.")
    return Code.of(function, getattr(function, "revision", None))


def _further_arguments(role: str, code: Code, taken: set[str]) -> dict[str, Any]:
    """Returns the defaults of those that can be settings. What a `partial` fixes is none."""
    function = code.load()
    if isinstance(function, type) and hasattr(function, "forward"):
        raise InputError(f"The {role} must be an object, not its class: give {code.title}().")
    if hasattr(function, "parameters") and any(p.requires_grad for p in function.parameters()):
        raise InputError(
            f"The {role} {code.title} has parameters, which would not be trained. Keep them in "
            "the module."
        )
    try:
        signature = inspect.signature(getattr(function, "forward", function))
        first = signature.bind_partial(None, None).arguments
    except (TypeError, ValueError) as error:
        raise InputError(f"{code.title} cannot be called as {CALLS[role]}: {error}.") from None
    fixed, found = {*first, *getattr(function, "keywords", ())}, {}
    for name, parameter in signature.parameters.items():
        if name in fixed or parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
            continue
        default = parameter.default
        if default is not parameter.empty and (default := plain(default)) is NOT_PLAIN:
            continue
        if name in taken:
            raise InputError(
                f"The {role} {code.title} has an argument {name}, and the model has another "
                "setting of that name. Rename it, or fix its value with functools.partial."
            )
        found[name] = default
    return found
