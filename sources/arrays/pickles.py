"""Pickles of plain containers and NumPy arrays, read without running any of their code.

Even NumPy's own classes are not handed to the pickle, since a crafted array of objects is a list
of pointers. Stand-ins take down the arguments, from which arrays are then built here.
"""

import codecs
import math
import pickle
import re
from typing import IO, Any

import numpy as np

from recordmill.errors import BadInputError, RunError
from recordmill.text import printable

MAX_EXPANSION = 64
_MIN_ALLOWANCE = 2**28
_MAX_DEPTH = 64
_NUMPY = ("_reconstruct", "_frombuffer", "scalar", "ndarray", "dtype")


class _Call:
    """One call that a pickle asks for, and the state that it then sets."""

    def __init__(self, name: str, args: tuple[Any, ...]) -> None:
        self.name, self.args = name, args
        self.state: Any = None

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if re.fullmatch(r"numpy(\._?core\.(multiarray|numeric))?", module) and name in _NUMPY:
            return lambda *args: _Call(name, args)
        if (module, name) == ("collections", "OrderedDict"):
            return lambda *args: dict(*args)
        if (module, name) == ("_codecs", "encode"):  # How Python 3 writes bytes for Python 2.
            return lambda text, _: codecs.latin_1_encode(text)[0]
        if module in ("builtins", "__builtin__") and name in ("bytes", "bytearray"):
            return lambda data=b"": memoryview(data).tobytes()
        raise BadInputError(
            f"it names the class {printable(module)}.{printable(name)}, but only plain containers "
            "and NumPy arrays are unpickled. Save the arrays with numpy.savez"
        )


def unpickle(file: IO[bytes], size: int) -> Any:
    """Return what a pickle of `size` bytes holds. Python 2's strings are bytes."""
    try:
        value = _Unpickler(file, encoding="bytes").load()
        if file.read(1):
            raise ValueError("more follows its first object, and only one is read")
        return _Builder(max(MAX_EXPANSION * size, _MIN_ALLOWANCE)).build(value, 0)
    except BadInputError:
        raise
    except Exception as error:  # A damaged pickle can raise nearly anything.
        if isinstance(error, RunError) or getattr(error, "errno", None):
            raise
        cause = printable(error) or type(error).__name__
        raise BadInputError(
            f"it is no NumPy or IDX file, and not a readable pickle: {cause}"
        ) from None


def are_numbers(values: Any) -> bool:
    """Whether a list holds only Python's own numbers."""
    return set(map(type, values)) <= {int, float, bool}


class _Builder:
    """Replaces stand-ins with arrays. A pickle can name one object any number of times."""

    def __init__(self, allowed: int) -> None:
        self._allowed = self._left = allowed

    def build(self, value: Any, depth: int) -> Any:
        if depth > _MAX_DEPTH:
            raise ValueError(f"it is nested over {_MAX_DEPTH} deep")
        if isinstance(value, _Call):
            return self._array(value, depth)
        if isinstance(value, dict):
            self._spend(64 + 64 * len(value))
            return {key: self.build(each, depth + 1) for key, each in value.items()}
        if isinstance(value, list | tuple):
            self._spend(64 + 8 * len(value))
            if are_numbers(value):
                return value
            return [self.build(each, depth + 1) for each in value]
        self._spend(len(value) if isinstance(value, str | bytes) else 0)
        return value

    def _array(self, call: _Call, depth: int) -> Any:
        if call.name == "scalar":
            (dtype, data), shape, fortran = call.args, (), False
        elif call.name == "_frombuffer":
            data, dtype, shape, order = call.args
            fortran = order in ("F", b"F")
        elif call.name == "_reconstruct":
            shape, dtype, fortran, data = call.state[-4:]
        else:
            raise ValueError(f"it holds a bare numpy.{call.name}")
        if _text(dtype.args[0]).startswith("O"):
            return _nested(self.build(data, depth + 1), shape)
        self._spend(len(data))
        return np.frombuffer(data, _dtype(dtype)).reshape(shape, order="F" if fortran else "C")

    def _spend(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise BadInputError(f"it unpickles to more than its limit of {self._allowed:,} bytes")


def _dtype(call: _Call) -> np.dtype[Any]:
    code, order = _text(call.args[0]), _text(call.state[1])
    if not re.fullmatch(r"[biufSU]\d{1,7}", code):
        raise BadInputError(f"it holds an array of {printable(code)}, expected numbers or strings")
    return np.dtype(order + code)


def _nested(items: list[Any], shape: tuple[int, ...]) -> Any:
    """Return an array of objects as lists."""
    if len(items) != math.prod(shape):
        raise ValueError("an array's size and shape differ")
    if len(shape) < 2 or not items:
        return items if shape else items[0]
    step = len(items) // shape[0]
    return [_nested(items[n : n + step], shape[1:]) for n in range(0, len(items), step)]


def _text(value: str | bytes) -> str:
    return value if isinstance(value, str) else value.decode("ascii")
