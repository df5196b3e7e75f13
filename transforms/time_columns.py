"""The time and the series of each example, from the columns that the recipe names."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recordmill.errors import UsageError
from recordmill.features.kinds import codec_for
from recordmill.formats.lists import Mask
from recordmill.schemas.features import Feature, Text, Time
from recordmill.store.builds import BuildContext
from recordmill.text import printable, quoted, suggest

_PARTS = {
    "year": "y|yr|yy(yy)?|year",
    "month": "mo|mo?nth|mon|month",
    "day": "d|dd|day",
    "hour": "h|hh|hr|hours?",
    "minute": "mi|mins?|minutes?",
    "second": "s|ss|secs?|seconds?",
}
_MICROSECONDS = {
    "D": 86_400 * 10**6,
    "us": 1,
    "hour": 3600 * 10**6,
    "minute": 60 * 10**6,
    "second": 10**6,
}
_OF = re.compile(r"(?i)[\W_]of[\W_](the[\W_])?(month|day|hour)$")
_MOST = {"year": 9999, "month": 12, "day": 31, "hour": 24, "minute": 59, "second": 60}
_CLOCK = (
    r"(?i)^\s*(?P<hour>\d\d?)[:.h](?P<minute>\d\d)(?:[:.](?P<second>\d\d(?:\.\d+)?))?"
    r"\s*(?P<half>[ap]m)?\s*$"
)


def time_feature(context: BuildContext) -> tuple[str, Feature]:
    """Return what to call the time, and its type. Several columns make a timestamp."""
    (name, feature), *others = _named("split_by_time", context).items()
    if others:
        return str(context.recipe.split_by_time), Time(unit="us")
    if not codec_for(feature).is_numeric:
        column = context.schema.columns[name].name if name in context.schema.columns else name
        raise UsageError(
            f"--split-by-time: {quoted(column)} holds {feature.describe()}, expected a date, a "
            f"timestamp or a number. With --type {printable(column)}=date, rejects.jsonl lists the "
            "cells that are not dates."
        )
    return name, feature


def times_of(values: pa.RecordBatch, context: BuildContext) -> tuple[NDArray[Any], Mask]:
    """Return the time of each example, and whether it has one."""
    if len(features := _named("split_by_time", context)) > 1:
        return _joined(values, features)
    name, feature = time_feature(context)
    return _numbers(values[name], feature.dtype)


def series_of(values: pa.RecordBatch, context: BuildContext) -> pa.Array:
    """Return the name of each example's series, or null."""
    texts = [values[name].cast(pa.string()) for name in _named("series", context)]
    return pc.binary_join_element_wise(*map(pc.utf8_trim_whitespace, texts), ", ")


def _named(setting: str, context: BuildContext) -> dict[str, Feature]:
    schema, asked = context.schema, getattr(context.recipe, setting)
    features = schema.cells if context.recipe.source.file_features else schema.features
    found, flag = {}, f"--{setting.replace('_', '-')}"
    for part, name in zip(asked.split(","), schema.features_named(asked), strict=False):
        if name is None or name not in features:
            known = suggest(part, features) if features else "Name it in --columns."
            raise UsageError(f"{flag}: {quoted(part)} is not a stored column. {known}")
        if features[name].shape:
            raise UsageError(
                f"{flag}: {quoted(part)} holds {features[name].describe()}, expected one value."
            )
        found[name] = features[name]
    return found


def _numbers(column: pa.Array, dtype: str) -> tuple[NDArray[Any], Mask]:
    has_number, numbers = np.asarray(column.is_valid()), np.zeros(len(column), dtype)
    found = column.drop_null().to_numpy(zero_copy_only=False)
    # An array's float64 is stored as bytes.
    numbers[has_number] = np.frombuffer(b"".join(found), dtype) if found.dtype == object else found
    return numbers, has_number & np.isfinite(numbers)


def _joined(values: pa.RecordBatch, features: dict[str, Feature]) -> tuple[NDArray[Any], Mask]:
    """Return microseconds since 1970. A column of numbers says by its name which part it is."""
    parts: dict[str, NDArray[Any]] = {}
    is_valid = np.full(len(values), True)
    for name, feature in features.items():
        found, has_value = _parts_in(values[name], name, feature)
        if not found or found.keys() & parts.keys():
            raise UsageError(
                f"--split-by-time: cannot tell which part of a time {quoted(name)} is. Expected a "
                f"date, a time of day such as 13:30, or numbers named {', '.join(_PARTS)}."
            )
        parts, is_valid = parts | found, is_valid & has_value
    for part in parts.keys() & _MOST:
        is_valid &= (parts[part] >= (0 if part in _MICROSECONDS else 1)) & (
            parts[part] <= _MOST[part]
        )
    times = np.zeros(len(values), np.int64)
    for part in parts.keys() & _MICROSECONDS:
        ticks = parts[part] * is_valid * _MICROSECONDS[part]
        times += ticks if ticks.dtype == np.int64 else np.rint(ticks).astype(np.int64)
    of_date = parts.keys() & {"D", "us", "year", "month", "day"}
    if of_date in ({"year"}, {"year", "month"}, {"year", "month", "day"}):
        year, month, day = (
            np.where(is_valid, parts.get(it, 1), 1).astype(int) for it in ("year", "month", "day")
        )
        months = ((year - 1970) * 12 + month - 1).astype("M8[M]")
        days = months.astype("M8[D]") + (day - 1)
        return times + days.astype("M8[us]").view(np.int64), is_valid & (
            days.astype("M8[M]") == months
        )
    if of_date not in ({"D"}, {"us"}):
        raise UsageError("--split-by-time: expected one date, or else a year, a month and a day.")
    return times, is_valid


def _parts_in(
    column: pa.Array, name: str, feature: Feature
) -> tuple[dict[str, NDArray[Any]], Mask]:
    if isinstance(feature, Text):
        clock = pc.extract_regex(column, _CLOCK)
        hour, minute, second = (
            pc.utf8_lpad(it.fill_null(""), 1, "0").cast(pa.float64()).to_numpy()
            for it in clock.flatten()[:3]
        )
        half = np.asarray(pc.utf8_lower(clock.flatten()[3].fill_null("")))
        hour = np.where(half == "", hour, hour % 12 + 12 * (half == "pm"))
        return {"hour": hour, "minute": minute, "second": second}, np.asarray(clock.is_valid())
    named = (
        part
        for part, names in _PARTS.items()
        if re.fullmatch(rf"(?i)(.*[\W_])?({names})", _OF.sub("", name))
    )
    part = feature.unit if isinstance(feature, Time) else next(named, None)
    if not (part and codec_for(feature).is_numeric):
        return {}, np.full(len(column), False)
    numbers, has_value = _numbers(column, feature.dtype)
    return {
        part: np.where(has_value, numbers, 0).astype(
            np.float64 if "float" in feature.dtype else np.int64
        )
    }, has_value
