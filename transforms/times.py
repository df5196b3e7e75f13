"""`--split-by-time`: the latest examples go to test, and those before them to val.

A split is a range of times. A first build finds where each range starts, and later builds keep
those starts, so that no example moves.
"""

import itertools
import math
from collections.abc import Generator, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from apache_beam.pvalue import AsIter, AsSingleton, PCollection
from numpy.typing import NDArray

from recordmill.errors import DataError, UsageError
from recordmill.features.kinds import codec_for
from recordmill.formats.lists import mask_of, with_columns
from recordmill.formats.scratch import Blob, load_value, stage_value
from recordmill.reporting.findings import Code, Finding, Guess
from recordmill.reporting.rejects import Reject
from recordmill.schemas.features import Feature, Time
from recordmill.sources.tables.columns import spelled_values
from recordmill.store.builds import BuildContext
from recordmill.store.codes import codes_of
from recordmill.store.layout import DRAWN_SPLITS
from recordmill.store.parts import stage_rejects
from recordmill.text import quoted
from recordmill.transforms.index import Index
from recordmill.transforms.stages import Result, Stage, flat_map, once
from recordmill.transforms.time_columns import series_of, time_feature, times_of

_LATEST_FIRST = "test", "val"
_CODE = "_from:"


class Starts(NamedTuple):
    """The first time of each split that is split off from train, the latest first."""

    times: dict[str, Any]


class SplitByTime(Stage):
    """Marks each example with the split that its time gives it."""

    def expand(self, buckets: PCollection[Index]) -> Result[Index]:
        times = AsIter((buckets | flat_map(stage_times, self.context)).main)
        starts = once(buckets.pipeline, plan_starts, self.context, times)
        marked = buckets | flat_map(mark_splits, self.context, AsSingleton(starts.main))
        return Result(marked.main, (starts.findings,))


def with_times(
    name: str, index: pa.RecordBatch, values: pa.RecordBatch, context: BuildContext
) -> Generator[Finding, None, tuple[pa.RecordBatch, pa.RecordBatch]]:
    """Return a batch with any times to split by in its index. One without a time is rejected."""
    if not context.recipe.split_by_time or "time" in index.schema.names:
        return index, values
    recipe, named, is_predefined = (
        context.recipe,
        Index.of(index),
        mask_of(index["predefined"].is_valid()),
    )
    times, has_time = times_of(values, context)
    lacking = dict.fromkeys(
        np.flatnonzero(~(has_time | is_predefined)).tolist(), f"time in {recipe.split_by_time}"
    )
    if recipe.series:
        series = series_of(values, context)
        lacking |= dict.fromkeys(
            np.flatnonzero(series.is_null()).tolist(), f"series in {recipe.series}"
        )
        index = with_columns(index, series=series)
    rejects = [Reject(named.key(row), f"it has no {what}") for row, what in sorted(lacking.items())]
    stays = ~np.isin(np.arange(len(index)), list(lacking))
    yield from stage_rejects(rejects, f"{name} time", context.scratch)
    return with_columns(index, time=times).filter(stays), values.filter(stays)


def stage_times(index: Index, context: BuildContext) -> Iterator[Blob]:
    """Stage the times of those of a bucket's examples that are to be split."""
    if "time" in index:
        yield stage_value(
            index["time"][~index["dropped"] & (index["predefined"] < 0)], context.scratch
        )


def plan_starts(context: BuildContext, staged: Iterable[Blob]) -> Iterator[Starts | Finding]:
    """Find where each split starts. This holds one number for each example."""
    for split in context.recipe.first_times.keys() - context.ratios.keys():
        raise UsageError(
            f"--{split}-from was given, but {split} is a predefined split. Drop --{split}-from."
        )
    if not (parts := list(filter(len, map(load_value, staged)))):
        yield Starts({})
        return
    times, (name, feature) = np.sort(np.concatenate(parts)), time_feature(context)
    starts = dict(_find_starts(times, context))
    said = [f"{split} starts at {_shown(start, feature)}" for split, start in starts.items()]
    bounds = [*starts.values(), times[0]]
    if any(later <= earlier for later, earlier in itertools.pairwise(bounds)):
        raise DataError(
            f"--split-by-time: {quoted(name)} goes from {_shown(times[0], feature)} to "
            f"{_shown(times[-1], feature)}, and {' and '.join(said[::-1])}. Expected train to come "
            "first, then val, and then test."
        )
    text = f"By {quoted(name)}, {' and '.join(said[::-1])}." if said else ""
    yield from (Starts(starts), Guess({"split_by_time": context.recipe.split_by_time}, text))
    yield from (Code(f"{split}{_CODE}{_shown(start, feature)}") for split, start in starts.items())


def _find_starts(times: NDArray[Any], context: BuildContext) -> Iterator[tuple[str, Any]]:
    """Yield each start that is given, that the previous version had, or that a ratio asks for."""
    given, codes = (
        context.recipe.first_times,
        context.previous and codes_of(context.version.manifest),
    )
    held = dict(code.partition(_CODE)[::2] for code in codes or ())
    end = total = len(times)
    for split in (it for it in _LATEST_FIRST if it in given or context.ratios.get(it)):
        if split in given or split in held:
            start = _parsed(given.get(split) or held[split], split, context)
        else:
            start = times[max(end - math.ceil(total * context.ratios[split]), 0)]
        start = times.dtype.type(start).item() if times.dtype.kind == "f" else int(start)
        yield split, start
        end = int(times.searchsorted(start))
        total = end if split in given else total


def mark_splits(index: Index, context: BuildContext, starts: Starts) -> Iterator[Index]:
    """Yield a bucket with each example's split by its time."""
    splits = np.full(len(index), DRAWN_SPLITS.index("train"), np.int16)
    for split, start in reversed(starts.times.items()) if "time" in index else ():
        splits[index["time"] >= start] = DRAWN_SPLITS.index(split)
    yield index.with_columns(by_time=splits).staged(context.scratch)


def _parsed(text: str, split: str, context: BuildContext) -> Any:
    name, feature = time_feature(context)
    kind = "float64" if feature.dtype.startswith("float") else "int64"
    kind = {"D": "date", "us": "timestamp"}[feature.unit] if isinstance(feature, Time) else kind
    if not (value := spelled_values([text], kind)[0]).is_valid:
        if split not in context.recipe.first_times:
            raise UsageError(
                f"--split-by-time: {split} starts at {text} in the previous version, but "
                f"{quoted(name)} now holds {feature.describe()}. Give the column its earlier "
                "--type, or pass --resplit."
            )
        example = "a date such as 2024-06-30" if isinstance(feature, Time) else "a number"
        raise UsageError(
            f"--{split}-from: found {quoted(text)}, expected {example}, as {quoted(name)} holds "
            f"{feature.describe()}."
        )
    return value.value if isinstance(feature, Time) else value.as_py()


def _shown(time: Any, feature: Feature) -> str:
    return str(codec_for(feature).plain_value(np.array(time, feature.dtype)[()]))
