"""A user's function for each example: finding it by name, noticing a change, and calling it."""

import ast
import contextlib
import dataclasses
import functools
import hashlib
import importlib.util
import inspect
import itertools
import os
import pickle
import re
import sys
import sysconfig
import types
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from recordmill.errors import RunError, UsageError
from recordmill.schemas.custom import compiled
from recordmill.schemas.recipe import Recipe
from recordmill.text import printable

Function = Callable[..., Any]
"""A function, or a class whose instances are one. See docs/reference/own-code.md."""

_LIBRARIES = tuple(map(sysconfig.get_path, ("stdlib", "purelib", "platlib")))


def with_function(recipe: Recipe, given: Function | str | None) -> tuple[Recipe, Function | None]:
    """Return a recipe that records the function that is given, or else the one that it names."""
    if not (given := given or recipe.function):
        return recipe, None
    function = find_function(given)
    named = function if hasattr(function, "__qualname__") else type(function)
    name = given if isinstance(given, str) else f"{named.__module__}:{named.__qualname__}"
    return dataclasses.replace(recipe, function=name, function_code=_digest(function)), function


def find_function(given: Function | str) -> Function:
    """Return a function, importing it if it is given as `MODULE:NAME` or `FILE.py:NAME`."""
    if callable(given):
        return given
    if (
        not (match := re.fullmatch(r"(?:(.*/)?(\w+)\.py|([\w.]+)):([\w.]+)", str(given)))
        or match[3] == "__main__"
    ):
        raise UsageError(
            f"--function: found {given!r}, expected MODULE:NAME, such as steps:add_size for a "
            "function in steps.py. One that only a Python program defines must come from that."
        )
    # At the end, so that no file there can pass for a library.
    if (folder := os.path.abspath(match[1] or ".")) not in sys.path:
        sys.path.append(folder)
    try:
        importlib.invalidate_caches()
        module = importlib.import_module(match[2] or match[3])
        found = os.path.realpath(getattr(module, "__file__", None) or module.__name__)
        if match[2] and found != os.path.realpath(f"{folder}/{match[2]}.py"):
            raise ImportError(f"that name already means {printable(found)}. Rename the file")
        function = functools.reduce(getattr, match[4].split("."), module)
    except Exception as error:
        raise UsageError(
            f"--function {printable(given)}: {type(error).__name__}: {error}."
        ) from error
    if not callable(function):
        raise UsageError(f"--function {printable(given)} is not a function or a class.")
    return function


def pickled(function: Function, with_module: bool) -> bytes:
    """Return a function for other processes and, if they lack the user's files, its module too."""
    import cloudpickle

    with contextlib.ExitStack() as stack, _explaining_pickles():
        if with_module and (module := inspect.getmodule(function)) and _own_text(module):
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        return bytes(cloudpickle.dumps(function))


class Caller:
    """Calls a function on examples. A class is set up at the first call."""

    def __init__(self, function: Function) -> None:
        self._function = function

    def __reduce__(self) -> tuple[Any, ...]:
        return Caller, (self._function,)

    def __call__(self, examples: Iterable[tuple[str, Mapping[str, Any]]]) -> Iterator[Any]:
        """Yield what it returns for each example, given after its name. Raises RunError."""
        size, examples = getattr(self._function, "batch_size", None), iter(examples)
        for first in examples:
            with _naming("while it was set up"):
                size = getattr(function := self._set_up, "batch_size", size)
            names, batch = zip(first, *itertools.islice(examples, (size or 1) - 1), strict=True)
            with _naming(f"on {'the batch that starts with ' if size else ''}{names[0]}"):
                results = function(list(batch)) if size else [function(batch[0])]
                if isinstance(results, Mapping) or len(results := list(results)) != len(batch):
                    raise TypeError(
                        f"expected a list with a result for each of {len(batch)} examples"
                    )
                results = [list(it) if isinstance(it, Iterator | tuple) else it for it in results]
            yield from results

    @functools.cached_property
    def _set_up(self) -> Any:
        given = self._function
        return given() if inspect.isclass(given) and issubclass(given, Callable) else given  # type: ignore[arg-type]


@contextlib.contextmanager
def _naming(when: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise RunError(f"The function failed {printable(when)} with {cause}") from error


@contextlib.contextmanager
def _explaining_pickles() -> Iterator[None]:
    try:
        yield
    except (TypeError, pickle.PicklingError) as error:
        raise UsageError(
            f"The function runs in other processes, but cannot be pickled: {error}."
        ) from None


def _digest(function: Function) -> str:
    """Hash the user's files that a function comes from or uses, and any values that it carries."""
    import cloudpickle

    seen: dict[int, object] = {}

    class Hasher(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, value: Any) -> Any:
            if isinstance(value, set | frozenset):  # Their order differs from run to run.
                return sorted(map(repr, value))
            if not isinstance(value, types.FunctionType | types.ModuleType | type):
                return None
            if id(value) in seen:
                return [value.__name__]
            seen[id(value)] = value
            return [value.__name__, *_parts(value)]

    digest = hashlib.sha256()
    with _explaining_pickles():
        Hasher(types.SimpleNamespace(write=digest.update)).dump(function)
    return digest.hexdigest()[:16]


def _parts(value: Any) -> list[Any]:
    """Return what a module, a class or a function depends on."""
    if inspect.ismodule(value):
        text = _own_text(value) if value.__name__ != "__main__" else None
        return [text, *_imported(text, value.__package__)] if text else []
    module = sys.modules.get(value.__module__)
    if module and value.__module__ != "__main__" and "<" not in value.__qualname__:
        return [module]  # Workers import it.
    if inspect.isclass(value):
        return [
            value.__bases__,
            [
                it
                for name, it in vars(value).items()
                if not name.startswith(("__", "_abc")) or inspect.isfunction(it)
            ],
        ]
    names, cells = _names_in(value.__code__), [it.cell_contents for it in value.__closure__ or ()]
    used = [it for name, it in sorted(value.__globals__.items()) if name in names]
    return [compiled(value.__code__), value.__defaults__, value.__kwdefaults__, cells, used]


def _names_in(code: types.CodeType) -> set[str]:
    return set(code.co_names).union(*map(_names_in, filter(inspect.iscode, code.co_consts)))


def _imported(text: bytes, package: str | None) -> Iterator[types.ModuleType]:
    """Yield the modules that a module's source imports at its top."""
    tops = (it for it in ast.parse(text).body if not isinstance(it, ast.FunctionDef | ast.ClassDef))
    for node in itertools.chain.from_iterable(map(ast.walk, tops)):
        names = [it.name for it in node.names] if isinstance(node, ast.Import) else []
        if isinstance(node, ast.ImportFrom) and (package or not node.level):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            names = [base, *(f"{base}.{it.name}" for it in node.names)]
        yield from filter(None, map(sys.modules.get, names))


def _own_text(module: types.ModuleType) -> bytes | None:
    """Return a module's source, unless it is a library's."""
    path = getattr(module, "__file__", None) or ""
    is_library = (
        path.startswith(_LIBRARIES)
        or "-packages/" in path
        or module.__name__.startswith("recordmill")
    )
    return None if is_library or not os.path.isfile(path) else Path(path).read_bytes()
