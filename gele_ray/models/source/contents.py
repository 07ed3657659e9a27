"""All that a user's object holds: its code, and every value that the code can reach.

That is hashed for run ids, and pickled so that a worker needs no file.
"""

import ast
import builtins
import copy
import functools
import hashlib
import io
import pkgutil
import sys
import threading
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path, PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from gele_ray.common import cache
from gele_ray.common.errors import InputError
from gele_ray.common.hashing import digest
from gele_ray.models.source import definitions
from gele_ray.models.source.definitions import is_installed, is_tensor, is_users, library_name
from gele_ray.models.source.spelling import portable_source

_PLAIN = (type(None), bool, int, float, complex, str, range, type(...))
_LONGEST_PATH = 1024
# What Python notes about a class or a function, and which decides nothing that it does.
_BOOKKEEPING = {
    *("__annotate_func__", "__annotations__", "__annotations_cache__", "__dataclass_fields__"),
    *("__dict__", "__doc__", "__firstlineno__", "__module__", "__orig_bases__", "__parameters__"),
    *("__qualname__", "__signature__", "__slotnames__", "__static_attributes__", "__weakref__"),
    *("__wrapped__", "_abc_impl"),
}

_LOCKS = {type(threading.Lock()): threading.Lock, type(threading.RLock()): threading.RLock}
_DEFAULT_CACHE_SIZE = 128


class Contents:
    """Walks through an object. Libraries count by name, and the user's code by what it says."""

    def __init__(self, value: Any) -> None:
        self.definitions: list[tuple[str, Any]] = []  # the user's classes and functions, by hash
        self.used: dict[ModuleType, set[str]] = {}  # attributes of the user's modules
        self.files: dict[str, str] = {}  # the hashes of those that it names
        self.without_source: list[str] = []  # functions, by name
        self.array_bytes = 0
        self._folders = {Path.cwd()}
        self._hashes: dict[int, tuple[str, Any]] = {}  # by id; holding the object reserves its id
        self._open: dict[int, int] = {}  # the depth of each object that is being walked, by id
        self.key = self._hash(value)

    def _hash(self, value: Any) -> str:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, str | PurePath):
            self._note_file(str(value))
        if type(value) in _PLAIN:
            return repr(value)
        if id(value) in self._open:
            return f"{len(self._open) - self._open[id(value)]} levels up"
        if id(value) not in self._hashes:
            self._open[id(value)] = len(self._open)
            key = digest(self._parts(value))
            del self._open[id(value)]
            self._hashes[id(value)] = key, value
            if _is_users_definition(value):
                self.definitions.append((key, value))
        return self._hashes[id(value)][0]

    def _parts(self, value: Any) -> list[Any]:
        kind = type(value)
        if kind in (list, tuple):
            return [kind.__name__, *map(self._hash, value)]
        if kind in (set, frozenset):
            return [kind.__name__, *sorted(map(self._hash, value))]
        if kind is dict:
            return ["dict", *([self._hash(k), self._hash(v)] for k, v in value.items())]
        if kind in (bytes, bytearray):
            return [kind.__name__, hashlib.sha256(value).hexdigest()]
        if kind is np.ndarray or is_tensor(value):
            return self._array(value)
        if isinstance(value, ModuleType):
            return self._module(value, [[]])
        if name := library_name(value):
            return ["library", name]
        if isinstance(value, type):
            members = sorted(vars(value).keys() - _BOOKKEEPING)
            held = [type(value), value.__bases__, {name: vars(value)[name] for name in members}]
            return ["class", value.__name__, self._hash(held)]
        if kind is FunctionType:
            return self._function(value)
        return self._object(value)

    def _array(self, value: Any) -> list[Any]:
        about = [type(value).__name__, str(value.dtype), list(value.shape)]
        if is_tensor(value):
            about.append(value.requires_grad)
            value = value.detach().cpu().to_dense().reshape(-1).contiguous()
            value = value.view(sys.modules["torch"].uint8).numpy()
        self.array_bytes += value.nbytes
        if value.dtype.hasobject:
            return [*about, self._hash(value.tolist())]
        return [*about, hashlib.sha256(value.tobytes()).hexdigest()]

    def _object(self, value: Any) -> list[Any]:
        if isinstance(value, set | frozenset):  # pickle would list it in no fixed order
            return ["set", self._hash([type(value), set(value), getattr(value, "__dict__", None)])]
        try:
            parts = reduced(value)
        except Exception as error:
            raise InputError(
                f"it holds a {type(value).__name__}, which can be neither hashed nor sent to a "
                f"worker ({error}). Make that object inside the model or the function"
            ) from None
        if isinstance(parts, str):
            return ["library", parts]
        return ["object", *(self._hash(list(p) if isinstance(p, Iterator) else p) for p in parts)]

    def _function(self, function: FunctionType) -> list[Any]:
        code, variables = function.__code__, definitions.enclosed_values(function)
        attributes = {k: v for k, v in vars(function).items() if k not in _BOOKKEEPING}
        held = self._hash([function.__defaults__, function.__kwdefaults__, attributes])
        if is_installed(code.co_filename):  # such as a library's decorator around the user's code
            return ["made by a library", code.co_qualname, held, self._hash(variables)]

        _refuse_inner_imports(function)
        self._folders.add(Path(code.co_filename).parent)
        for constant in definitions.arguments_of("LOAD_CONST", code):
            self._hash(constant)  # it may name a file
        names = set(definitions.arguments_of("LOAD_GLOBAL", code))
        names |= set(definitions.arguments_of("LOAD_NAME", code)) & function.__globals__.keys()
        if node := definitions.syntax_of(function):
            node = _without_evaluated_parts(node)
            says, uses = portable_source(node), list(_dotted_names(node))
            names &= {use[0] for use in uses}  # not those that only annotations have
        else:
            listed = definitions.instructions(code)
            says = digest([[name, self._hash(argument)] for name, argument in listed])
            uses = [[name] for name in (*names, *variables)]
            self.without_source.append(function.__qualname__)
        for name in names - set(dir(builtins)) - function.__globals__.keys():
            if name not in definitions.arguments_of("STORE_GLOBAL", code):
                raise InputError(f"it uses `{name}`, which is not defined before its model is")
        variables |= {name: function.__globals__[name] for name in names & {*function.__globals__}}
        return ["function", says, held, self._variables(variables, uses)]

    def _variables(self, values: dict[str, Any], uses: list[list[str]]) -> list[Any]:
        """`uses` are dotted names, such as ["helpers", "scale"], that may begin with a variable."""
        hashed: list[Any] = []
        for name, value in sorted(values.items()):
            if isinstance(value, ModuleType):
                within = [use[1:] for use in uses if use[0] == name]
                hashed.append([name, self._module(value, within)])
            else:
                hashed.append([name, self._hash(value)])
        return hashed

    def _module(self, module: ModuleType, uses: list[list[str]]) -> list[Any]:
        """Hashes the attributes in `uses`. An empty use hands on the module, so all may count."""
        if not is_users(module.__name__):
            return ["module", module.__name__]
        if [] in uses:
            names = {name for name in vars(module) if not name.startswith("__")}
            self.used.setdefault(module, set()).update(names)
            return ["whole module", *([n, self._hash(vars(module)[n])] for n in sorted(names))]
        names = {use[0] for use in uses} & vars(module).keys()
        self.used.setdefault(module, set()).update(names)
        return ["attributes", self._variables({name: vars(module)[name] for name in names}, uses)]

    def _note_file(self, text: str) -> None:
        """A file that the code names is one that it may read when it runs."""
        if len(text) > _LONGEST_PATH or not {".", "/"} & set(text) or text.endswith(".py"):
            return
        for folder in sorted(self._folders):
            with suppress(OSError, ValueError):
                if (folder / text).is_file():
                    self.files[text] = cache.file_digest(folder / text)


def _is_users_definition(value: Any) -> bool:
    if isinstance(value, FunctionType):
        return not is_installed(value.__code__.co_filename)
    return isinstance(value, type) and not library_name(value)


def _without_evaluated_parts(node: ast.FunctionDef) -> ast.FunctionDef:
    """Its name and the defaults as written do not count: the defaults' values do."""
    node = copy.deepcopy(node)
    node.name, node.args.defaults = "function", []
    node.args.kw_defaults = [None] * len(node.args.kwonlyargs)
    return node


def _dotted_names(node: ast.AST) -> Iterator[list[str]]:
    """Yields each use of a name with the attributes taken from it, outside annotations."""
    path: list[str] = []
    while isinstance(node, ast.Attribute):
        path.insert(0, node.attr)
        node = node.value
    if isinstance(node, ast.Name):
        yield [node.id, *path]
    skipped = [getattr(node, name, None) for name in ("annotation", "returns")]
    for child in ast.iter_child_nodes(node):
        if child not in skipped:
            yield from _dotted_names(child)


def _refuse_inner_imports(function: FunctionType) -> None:
    for top in definitions.imported_packages(function.__code__):
        if not top or (find_spec(top) and is_users(import_module(top).__name__)):
            raise InputError(
                f"it imports `{top or '.'}` inside a function. Move that import to the top of the "
                "file, so that the code is hashed and sent to the workers"
            )


def reduced(value: Any) -> tuple[Any, ...] | str:
    """Takes an object apart as pickle does: a callable, its arguments, and any state and items."""
    reducer = cloudpickle.Pickler.dispatch_table.get(type(value))
    return _remade(value) or (reducer(value) if reducer else value.__reduce_ex__(4))


def _remade(value: Any) -> tuple[Any, ...] | None:
    """How to make anew the locks and caches that cloudpickle cannot copy."""
    if type(value) in _LOCKS:
        return _LOCKS[type(value)], ()
    if isinstance(value, functools.cached_property):
        return type(value), (value.func,), {"attrname": value.attrname}
    if isinstance(value, functools._lru_cache_wrapper):
        size = value.cache_info().maxsize
        is_small = size is not None and size <= _DEFAULT_CACHE_SIZE
        return functools.lru_cache if is_small else functools.cache, (value.__wrapped__,)
    return None


def pickled(value: Any, contents: Contents) -> bytes:
    """Takes the user's classes and functions along, and what is used of the user's modules."""
    names = {definition.__module__ for _, definition in contents.definitions} & sys.modules.keys()
    names -= cloudpickle.list_registry_pickle_by_value()
    modules = [sys.modules[name] for name in names if is_users(name)]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        _Pickler(content := io.BytesIO(), contents.used).dump(value)
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
    return content.getvalue()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, used: Mapping[ModuleType, Collection[str]]) -> None:
        super().__init__(file)
        self.used = used

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):  # cloudpickle drops the file's name, which tracebacks need
            make, fields = self.dispatch_table[CodeType](value)
            return make, tuple(value.co_filename if f == "<dynamic-code>" else f for f in fields)
        if isinstance(value, ModuleType) and value in self.used:
            attributes = {name: vars(value)[name] for name in self.used[value]}
            return ModuleType, (value.__name__,), attributes
        if not isinstance(value, type) and value is not pkgutil.resolve_name:
            # A copy of `random.shuffle` would have a generator of its own, which no seed reaches.
            if name := library_name(value):
                return pkgutil.resolve_name, (name,)
            return _remade(value) or super().reducer_override(value)
        parts = super().reducer_override(value)
        if parts is NotImplemented or len(parts) == 2:
            return parts
        # Without its tracking id, loading makes a new class and leaves the user's own untouched.
        make, (*arguments, _, extra), *state = parts
        return make, (*arguments, None, extra), *state
