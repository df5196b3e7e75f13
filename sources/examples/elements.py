"""Dicts that a program made, held to their features and gathered into blocks."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from recordmill.errors import BadInputError, UsageError
from recordmill.features.kinds import codec_for
from recordmill.formats.json_text import to_json
from recordmill.schemas.features import Bytes, Feature, Nested, Number, Text
from recordmill.schemas.specs import DTYPES, MAX_EXAMPLE_BYTES, plain_feature
from recordmill.sources.examples.stats import BLOCK_BYTES, BLOCK_ROWS, Loaded, Values, dtype_of
from recordmill.text import quoted, some

Element = dict[str, Any]
"""Arrays, and single values that need no converting. Those would be slow as arrays."""

_SINGLES = {float: "float64", bool: "bool"} | {np.dtype(it).type: it for it in DTYPES}
_LONGEST_SINGLE = 2**16
_SURROGATES = re.compile("[\ud800-\udfff]")
_CONTROLS = re.compile(r"[\0-\x08\x0e-\x1f]")


def as_array(value: Any) -> NDArray[Any]:
    """Return a value as an array of numbers, or of objects that are all str or all bytes.

    Raises ValueError if it is neither.
    """
    # NumPy's own strings would drop the NULs at their ends.
    first = next(iter(value), "") if isinstance(value, list | tuple) else value
    try:
        array = np.array(value, object) if isinstance(first, str | bytes) else np.asarray(value)
    except (TypeError, ValueError):
        raise ValueError("lists of uneven lengths") from None
    if np.ma.is_masked(value):
        raise ValueError("masked values")
    # NumPy may have changed some of a list's values.
    if isinstance(value, list | tuple) and array.dtype.kind in "fUS":
        items = np.array(value, object)
        kinds = set(map(type, items.flat))
        if kinds == {int} and items.min() >= 0:
            return items.astype(np.uint64)
        if kinds == {int} or (array.dtype.kind != "f" and kinds & {int, float, bool}):
            raise ValueError("values that no one dtype holds")
    if array.dtype.kind in "US":
        return array.astype(object)
    if array.dtype == object:
        if all(isinstance(each, bytes) for each in array.flat):
            return array
        if all(isinstance(each, str) and _is_unicode(each) for each in array.flat):
            return array
    elif array.dtype.name in DTYPES:
        return array.astype(array.dtype.newbyteorder("="), copy=False)
    raise ValueError(f"{type(value).__name__} {quoted(value)}")


def as_text_if_it_is(values: NDArray[Any]) -> NDArray[Any]:
    """Return bytes that are all readable UTF-8 as text. Python 2 and Example know only bytes."""
    if values.dtype == object and values.size and isinstance(values.flat[0], bytes):
        with contextlib.suppress(UnicodeDecodeError):
            texts = list(map(bytes.decode, values.ravel().tolist()))
            if not _CONTROLS.search("".join(texts)):
                return np.array(texts, object).reshape(values.shape)
    return values


def checked(element: Any, features: Mapping[str, Feature] | None) -> Element:
    """Return an element's values, less any that are None. Raises BadInputError.

    Without `features`, any numbers and strings will do.
    """
    if not isinstance(element, Mapping) or not all(isinstance(name, str) for name in element):
        raise BadInputError(f"found {type(element).__name__}, expected a dict with names as keys")
    if features is not None and (extra := sorted(element.keys() - features.keys())):
        raise BadInputError(f"found {some(map(quoted, extra))}, which the schema does not have")
    result = {}
    for name in element if features is None else features:
        value, feature = element.get(name), features and features[name]
        if (dtype := _single_dtype(value)) and (not feature or dtype == _takes_as_it_is(feature)):
            result[name] = value
            continue
        try:
            if value is not None and type(feature) is Nested:
                result[name] = to_json(value)
            elif value is not None:
                array = as_array(value).copy()  # A program may fill one buffer again and again.
                result[name] = codec_for(feature).check(array) if feature else array
            elif feature and not feature.optional:
                raise ValueError("no value")
        except ValueError as error:
            expected = codec_for(feature).expected() if feature else "numbers, text or bytes"
            raise BadInputError(
                f"feature {quoted(name)}: found {error}, expected {expected}"
            ) from None
    if (size := _size(result)) > MAX_EXAMPLE_BYTES:
        raise BadInputError(f"its {size:,} bytes are over the limit of {MAX_EXAMPLE_BYTES:,}")
    return result


def with_json_text(element: Any, features: Mapping[str, Feature]) -> Any:
    """Return an element whose nested values are text, as arrays can hold them."""
    names = element.keys() & features.keys() if isinstance(element, Mapping) else ()
    if not (nested := {it: features[it] for it in names if type(features[it]) is Nested}):
        return element
    given = {name: element[name] for name in nested if element[name] is not None}
    return {**element, **checked(given, {name: nested[name] for name in given})}


def checked_result(result: Any, before: Mapping[str, Feature]) -> Element:
    """Check what a user's code has made of an example. A class must still be one of its classes."""
    element = checked(with_json_text(result, before), None)
    for name in (name for name in element if name in before and before[name].shape):
        codec_for(before[name]).check_result(name, np.asarray(element[name]))
    classes = {n: f for n, f in before.items() if f.class_names is not None and n in element}
    return element | checked({name: element[name] for name in classes}, classes)


def checked_like(element: Any, seen: dict[str, Feature]) -> Element:
    """Check an element against the features of those before it, and add any new ones to `seen`.

    A feature keeps the dtype and the number of axes that it first had, except that int64 may
    become float64: a program writes 0 as readily as 0.0.
    """
    values = checked(element, None)
    arrays = {
        name: as_array(value)
        for name, value in values.items()
        if name not in seen or not (it := _single_dtype(value)) or it != _takes_as_it_is(seen[name])
    }
    if not arrays:
        return values
    for name, array in arrays.items():
        if name in seen and seen[name].dtype == "int64" and array.dtype.name == "float64":
            seen[name] = msgspec.structs.replace(seen[name], dtype="float64")
        elif name not in seen and (dtype := dtype_of(array)):
            try:
                feature = plain_feature(name, dtype, (None,) * array.ndim)
            except UsageError as error:
                raise BadInputError(str(error)) from None
            seen[name] = msgspec.structs.replace(feature, optional=True)
    known = {name: seen[name] for name in seen if name in arrays}
    return values | checked({name: values[name] for name in known}, known)


def into_blocks(
    elements: Iterable[tuple[int, Element]], rejects: dict[int, str] | None = None
) -> Iterator[Loaded]:
    """Gather numbered elements into blocks, which take over what is put in `rejects` meanwhile."""
    block: dict[int, Element] = {}
    size, rejects = 0, {} if rejects is None else rejects
    for line, element in elements:
        block[line] = element
        size += _size(element) + 128 * len(element)
        if size >= BLOCK_BYTES or len(block) == BLOCK_ROWS:
            yield _loaded(block, rejects)
            block, size = {}, 0
            rejects.clear()
    if block or rejects:
        yield _loaded(block, rejects)


def _loaded(block: Mapping[int, Element], rejects: dict[int, str]) -> Loaded:
    names = dict.fromkeys(name for element in block.values() for name in element)
    values = {name: _column([element.get(name) for element in block.values()]) for name in names}
    return Loaded(np.array(list(block), np.int64), values, rejects=rejects.copy())


def _column(values: list[Any]) -> Values:
    """Return one feature's values as one array, if they are all single and of one type."""
    kinds = set(map(type, values)) - {type(None)}
    first = next(it for it in values if it is not None)
    if len(kinds) > 1 or isinstance(first, np.ndarray):
        return [it if it is None or isinstance(it, np.ndarray) else as_array(it) for it in values]
    dtype = object if isinstance(first, str | bytes) else _single_dtype(first)
    column = np.array([first if it is None else it for it in values], dtype)
    missing = [it is None for it in values]
    return np.ma.MaskedArray(column, missing) if any(missing) else column


def _single_dtype(value: Any) -> str | None:
    """Return what `dtype_of` would, for a value that cannot change and needs no checking."""
    if (kind := type(value)) is int:
        return "int64" if -(2**63) <= value < 2**63 else None
    if kind is str:
        return "text" if len(value) < _LONGEST_SINGLE and _is_unicode(value) else None
    return "bytes" if kind is bytes and len(value) < _LONGEST_SINGLE else _SINGLES.get(kind)


def _takes_as_it_is(feature: Feature) -> str | None:
    """Return the dtype of which any single value suits a feature."""
    kind = type(feature)
    dtype = (
        "text" if kind is Text else "bytes" if kind is Bytes else kind is Number and feature.dtype
    )
    return dtype if dtype and not feature.shape else None


def _size(element: Element) -> int:
    size = 0
    for value in element.values():
        if isinstance(value, np.ndarray):
            size += sum(map(len, value.flat)) if value.dtype == object else value.nbytes
        elif isinstance(value, (str, bytes)):
            size += len(value)
    return size


def _is_unicode(text: str) -> bool:
    return text.isascii() or not _SURROGATES.search(text)
