"""An epoch of shuffled windows, beside Keras's timeseries_dataset_from_array on rows in memory."""

import collections
import shutil

import inputs
import keras
from measure import RECORDMILL, Bench, run_once

import recordmill

WINDOW, BATCH = 24, 256
OPTIONS = {"window": WINDOW, "as_supervised": True, "dense": True, "shuffle": True}


def run(bench: Bench) -> None:
    for count in 20_000, 1_000_000:
        shutil.rmtree(path := bench.work / "series", ignore_errors=True)
        flags = "--label=temp", "--series=site", "--split-by-time=time"
        build = run_once([*RECORDMILL, "table", inputs.series(bench, count), path, *flags])
        bench.compare(
            f"{count:,} rows, built in {build.seconds:.1f} s", readers(recordmill.open(path))
        )


def readers(data):
    rows, labels = data["train"].to_numpy(as_supervised=True, dense=True)

    def epoch(batches):
        return lambda: collections.deque(batches(), 0)

    def by_keras():
        return keras.utils.timeseries_dataset_from_array(
            rows[:-1], labels[WINDOW:], WINDOW, batch_size=BATCH, shuffle=True
        )

    return {
        "load": epoch(lambda: recordmill.load(data, batch_size=BATCH, **OPTIONS)),
        "batches": epoch(lambda: data["train"].batches(BATCH, **OPTIONS)),
        "Keras": epoch(by_keras),
    }
