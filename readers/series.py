"""Where the windows of a dataset's time series can lie, as its index shows it."""

import re
import warnings
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recordmill.errors import SchemaError
from recordmill.formats.ranges import Positions, running_total
from recordmill.schemas.read_options import Cut
from recordmill.store.index import shard_index
from recordmill.store.split_reader import SplitReader
from recordmill.text import counted, some

Mask = NDArray[np.bool_]
_RANKS = {"train": 0, "val": 1}
"""All other splits come after these."""


class Timeline(NamedTuple):
    """Rows by series and then by time."""

    pool: SplitReader
    order: Positions
    """Where each row is in `pool`."""
    series: NDArray[Any]
    names: list[str]
    """Of each number in `series`."""
    times: NDArray[Any]
    is_chosen: Mask
    """Whether a row was asked for, and is not only there to look back on."""


def find_windows(reader: SplitReader, cut: Cut, has_label: bool) -> tuple[SplitReader, Positions]:
    """Return rows by series and time, and the first row of each window among them.

    A window's targets are among the reader's rows. Its inputs may also be from the splits before,
    so that val's first rows are targets too. Without a label, all of its rows are the reader's.
    """
    line = _timeline(reader, looks_back=has_label)
    targets = cut.horizon or 1 if has_label and not cut.latest else 0
    size = (cut.window or 0) + targets
    runs = running_total(_breaks(line.series, line.times, cut.max_step))[: len(line.times)]
    starts = np.flatnonzero(runs[size - 1 :] == runs[: max(len(runs) - size + 1, 0)])
    own = targets or (1 if has_label else size)
    starts = starts[all_of(_allowed_ends(line, reader, cut), starts + size - own, own)]
    place_in_run = np.arange(len(starts)) - runs[starts].searchsorted(runs[starts])
    starts = starts[place_in_run % cut.stride == 0]
    _check_found(line, starts, runs, size, reader.where)
    edges = (np.bincount(it, minlength=len(runs) + 1) for it in (starts, starts + size))
    is_used = np.cumsum(np.subtract(*edges))[:-1] > 0
    return line.pool.select(line.order[is_used], "windows"), running_total(is_used)[starts]


def all_of(mask: Mask, firsts: Positions, count: int) -> Mask:
    """Tell from which rows on a mask is true `count` times."""
    totals = running_total(mask)
    return np.asarray(totals[firsts + count] - totals[firsts] == count)


def _rank(split: str) -> int:
    return _RANKS.get(split, len(_RANKS))


def _timeline(reader: SplitReader, looks_back: bool) -> Timeline:
    import pyarrow as pa

    from recordmill.formats.lists import concat_batches

    version, last = reader.version, max(map(_rank, reader.splits), default=0)
    first, *others = (
        SplitReader(version, name)
        for name in version.manifest.splits
        if name in (reader.splits or [name]) or (looks_back and _rank(name) < last)
    )
    pool = first.joined(others, "windows")
    found = [shard_index(version, it.info, ("time", "series")) for it in pool.shards]
    if not (found and all(it is not None and "time" in it.schema.names for it in found)):
        raise SchemaError(
            f"{reader.where} has no times to cut windows by. Build it with --split-by-time COLUMN "
            "and, if it has several series, --series COLUMN."
        )
    rows = concat_batches(found)
    names = rows["series"] if "series" in rows.schema.names else pa.repeat("", len(rows))
    names, times = names.dictionary_encode(), _evenly_spaced(rows["time"].to_numpy())
    order = np.lexsort((times, series := names.indices.to_numpy()))
    is_chosen = np.full(len(pool), False)
    is_chosen[pool.positions_of(reader, np.arange(len(reader)))] = True
    return Timeline(
        pool, order, series[order], names.dictionary.to_pylist(), times[order], is_chosen[order]
    )


def _evenly_spaced(times: NDArray[Any]) -> NDArray[Any]:
    """Return whole numbers such as 202401 or 20240131 as seconds, if all are dates."""
    import pyarrow as pa
    import pyarrow.compute as pc

    ends = [str(it) for it in (times.min(), times.max())] if len(times) else [""]
    if not all(re.fullmatch(r"(19|20)\d\d(\d\d){1,5}", it) for it in ends):
        return times
    rest = "01000000"[len(ends[0]) - 6 :]
    texts = pc.binary_join_element_wise(pa.array(times).cast(pa.string()), rest, "")
    seconds = pc.strptime(texts, "%Y%m%d%H%M%S", "s", error_is_null=True)
    return times if seconds.null_count else np.asarray(seconds.cast(pa.int64()))


def _breaks(series: NDArray[Any], times: NDArray[Any], max_step: float) -> Mask:
    """Tell where a row does not follow the one before. Each series has a usual step of its own.

    That is the lower quartile of its steps, which neither many gaps nor a few odd rows change.
    """
    steps, owners = np.diff(times), series[1:]
    follows = (np.diff(series) == 0) & (steps > 0)
    if not follows.any():
        return np.asarray(~follows)
    ordered = steps[follows][np.lexsort((steps[follows], owners[follows]))]
    counts = np.bincount(owners[follows], minlength=series[-1] + 1)
    usual = ordered.take(running_total(counts)[:-1] + (counts - 1) // 4, mode="clip")
    return np.asarray(~follows | (steps > max_step * usual[owners]))


def _allowed_ends(line: Timeline, reader: SplitReader, cut: Cut) -> Mask:
    """Tell which rows may be targets or, for the `latest` windows, their last inputs."""
    rows_after = line.series.searchsorted(line.series, "right") - np.arange(len(line.series)) - 1
    if cut.latest:
        return np.asarray(line.is_chosen & (rows_after == 0))
    ranks = (_rank(name) for name, it in reader.version.manifest.splits.items() if it.records)
    is_last = max(ranks) <= max(map(_rank, reader.splits), default=0)
    return np.asarray(line.is_chosen & (is_last | (rows_after >= cut.gap)))


def _check_found(line: Timeline, starts: Positions, runs: Positions, size: int, where: str) -> None:
    if line.is_chosen.any() and not len(starts):
        repeats = int(np.sum((np.diff(line.times) == 0) & (np.diff(line.series) == 0)))
        advice = "Try a shorter window or horizon, or max_step=5 to span weekends and holidays."
        if repeats > len(runs) / 10:
            advice = (
                f"{repeats:,} rows repeat a time: build with the --series that tells them apart."
            )
        raise SchemaError(
            f"{where}: found no window of {size:,} rows without a gap. The longest run has "
            f"{np.bincount(runs).max():,}. {advice}"
        )
    if len(short := np.setdiff1d(line.series[line.is_chosen], line.series[starts])):
        warnings.warn(
            f"{where}: left out {counted(len(short), 'series', 'series')} without {size:,} "
            f"consecutive rows: {some((line.names[it] for it in short), 10)}.",
            stacklevel=5,
        )
