"""Where the windows of a dataset's time series can lie, as its index shows it."""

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

_RANKS = {"train": 0, "val": 1}
"""All other splits come after these."""


class Timeline(NamedTuple):
    """Rows by series and then by time, and the first row of each window among them."""

    rows: SplitReader
    starts: Positions


def find_windows(reader: SplitReader, cut: Cut, targets: int) -> Timeline:
    """Return the windows whose `targets` are among a reader's rows, or else all of whose rows are.

    Their inputs may also be from the splits before, so that val's first rows are targets too.
    """
    version, size = reader.version, (cut.window or 0) + targets
    ranks = {
        name: _RANKS.get(name, 2) for name, it in version.manifest.splits.items() if it.records
    }
    own = max((ranks.get(it, 0) for it in reader.splits), default=0)
    names = [n for n, it in ranks.items() if n in reader.splits or (targets and it < own)]
    first, *others = (SplitReader(version, name) for name in names or reader.splits)
    pool = first.joined(others, reader.where.rpartition(": ")[2])
    series, labels, times = _read_index(pool)
    order = np.lexsort((times, series))
    series, times = series[order], times[order]
    is_chosen = np.full(len(pool), False)
    is_chosen[pool.positions_of(reader, np.arange(len(reader)))] = True
    is_own = is_chosen = is_chosen[order]
    if cut.gap and own < max(ranks.values()):
        is_chosen = is_own & (
            series
            == np.append(series, [-1] * min(cut.gap, len(series)))[min(cut.gap, len(series)) :]
        )
    runs = running_total(_breaks(series, times, cut.max_step))[: len(series)]
    starts = np.flatnonzero(runs[size - 1 :] == runs[: max(len(runs) - size + 1, 0)])
    starts = starts[all_of(is_chosen, starts + size - (targets or size), targets or size)]
    starts = starts[
        (np.arange(len(starts)) - runs[starts].searchsorted(runs[starts])) % cut.stride == 0
    ]
    if not len(starts) and len(reader):
        repeats = int(np.sum((np.diff(times) == 0) & (np.diff(series) == 0)))
        raise SchemaError(
            f"{reader.where}: found no window of {size:,} rows without a gap. The longest run has "
            f"{np.bincount(runs).max():,}. "
            + (
                f"{counted(repeats, 'row')} have the time of another: build with the --series "
                "that tells them apart."
                if repeats > len(times) / 10
                else "Try a shorter window or horizon, or max_step=5 to span weekends and holidays."
            )
        )
    if short := [labels[it] for it in np.setdiff1d(series[is_own], series[starts])]:
        warnings.warn(
            f"{reader.where}: left out {counted(len(short), 'series', 'series')} without "
            f"{size:,} rows in a row: {some(short, 10)}.",
            stacklevel=4,
        )
    is_used = (
        np.cumsum(
            np.bincount(starts, minlength=len(runs) + 1)
            - np.bincount(starts + size, minlength=len(runs) + 1)
        )[:-1]
        > 0
    )
    return Timeline(
        pool.select(order[is_used], pool.where.rpartition(": ")[2]), running_total(is_used)[starts]
    )


def all_of(mask: NDArray[np.bool_], firsts: Positions, count: int) -> NDArray[np.bool_]:
    """Tell from which rows on a mask is true `count` times."""
    totals = running_total(mask)
    return np.asarray(totals[firsts + count] - totals[firsts] == count)


def _read_index(pool: SplitReader) -> tuple[NDArray[Any], list[str], NDArray[Any]]:
    """Return the number of each row's series, the name of each number, and each row's time."""
    import pyarrow as pa

    from recordmill.formats.lists import concat_batches

    found = [shard_index(pool.version, it.info, ("time", "series")) for it in pool.shards]
    if not all(it is not None and "time" in it.schema.names for it in found):
        raise SchemaError(
            f"{pool.where} has no times to cut windows by. Build it with --split-by-time COLUMN "
            "and, if it has several series, --series COLUMN."
        )
    if not found:
        return np.zeros(0, np.int64), [], np.zeros(0)
    rows = concat_batches(found)
    names = rows["series"] if "series" in rows.schema.names else pa.repeat("", len(rows))
    series = names.dictionary_encode()
    return series.indices.to_numpy(), series.dictionary.to_pylist(), rows["time"].to_numpy()


def _breaks(series: NDArray[Any], times: NDArray[Any], max_step: float) -> NDArray[np.bool_]:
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
