"""Speed of reading, beside hand-written tf.data pipelines. See docs/benchmarks.md."""

import argparse
import collections
import statistics
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
from measure import parsed, report
from peers import hand_written
from photos import make_photos
from tables import make_rows

import recordmill

SIDE, PHOTO_BATCH, ROW_BATCH, RANDOM_READS = 208, 32, 256, 2000


def epoch(make: Callable[[], object], examples: int, batch_size: int) -> Callable[[], float]:
    """Return a timer from a new iterator to its last batch. Teardown would distort the time."""
    dataset = make()

    def run() -> float:
        started, batches = time.perf_counter(), iter(dataset)
        for _ in range(-(-examples // batch_size)):
            next(batches)
        seconds = time.perf_counter() - started
        assert next(batches, None) is None
        return seconds

    return run


def random_reads(read: Callable[[int], object], examples: int) -> Callable[[], float]:
    positions = np.random.default_rng(0).integers(examples, size=RANDOM_READS).tolist()

    def run() -> float:
        started = time.perf_counter()
        collections.deque(map(read, positions), maxlen=0)
        return time.perf_counter() - started

    return run


def in_turn(timers: Mapping[str, Callable[[], float]], repeats: int) -> list[float]:
    """Run the timers in turn, `repeats` times over, and return each one's median."""
    rounds = [[timer() for timer in timers.values()] for _ in range(repeats)]
    times = list(zip(*rounds, strict=True))
    for name, each in zip(timers, times, strict=True):
        all_of = " ".join(f"{seconds:.2f}" for seconds in each)
        print(f"  {name:28}{statistics.median(each):7.2f} s  ({all_of})", flush=True)
    return [*map(statistics.median, times)]


def photos(source: Path, work: Path, count: int, repeats: int) -> None:
    folder = make_photos(source, work / f"photos-{count}", count)
    images, options = recordmill.Images(folder, size=SIDE), {"val_ratio": 0, "shards": 4}
    data = recordmill.build(images, work / "gzip", **options)
    plain = recordmill.build(images, work / "plain", compression="none", **options)["train"]
    train, feed = data["train"], {"batch_size": PHOTO_BATCH, "shuffle": True, "as_supervised": True}
    pipelines = {
        "load": lambda: recordmill.load(data.path, **feed),
        "tuned": lambda: hand_written.tuned_photos(train.files, SIDE, PHOTO_BATCH, exact=True),
        "tuned, inexact JPEG": lambda: hand_written.tuned_photos(train.files, SIDE, PHOTO_BATCH),
        "textbook": lambda: hand_written.textbook_photos(folder, SIDE, PHOTO_BATCH),
    }
    print(f"A shuffled epoch of {count:,} photos")
    timers = {name: epoch(make, count, PHOTO_BATCH) for name, make in pipelines.items()}
    ours, tuned, inexact, textbook = in_turn(timers, repeats)
    report("times the time of the tuned pipeline", ours / tuned, at_most=1.1)
    report("times its time with inexact JPEG decoding", ours / inexact, at_most=1.1)
    report("times as fast as the textbook pipeline", textbook / ours, at_least=2.5)

    print(f"{RANDOM_READS:,} random reads")
    reads = {
        "examples, GZIP": train.__getitem__,
        "examples, uncompressed": plain.__getitem__,
        "records, GZIP": train.reader.record,
        "records, uncompressed": plain.reader.record,
    }
    times = in_turn({name: random_reads(read, count) for name, read in reads.items()}, repeats)
    report("times the time of an uncompressed shard", times[0] / times[1], at_most=2)
    report("times that time, before decoding", times[2] / times[3], at_most=2)


def rows(titanic: Path, work: Path, count: int, repeats: int) -> None:
    table = recordmill.Table(make_rows(titanic, work / f"{count}.csv", count), label="Survived")
    data = recordmill.build(table, work / "rows", val_ratio=0, shards=4)
    peer = data["train"].files, hand_written.row_spec(data.schema), ROW_BATCH
    pipelines = {
        "load": lambda: recordmill.load(data.path, batch_size=ROW_BATCH),
        "tuned": lambda: hand_written.tuned_rows(*peer, shuffle=False),
        "load, shuffled": lambda: recordmill.load(data.path, batch_size=ROW_BATCH, shuffle=True),
        "tuned, shuffled": lambda: hand_written.tuned_rows(*peer, shuffle=True),
        "parse_single_example": lambda: hand_written.single_rows(*peer),
    }
    print(f"An epoch of {count:,} rows")
    timers = {name: epoch(make, count, ROW_BATCH) for name, make in pipelines.items()}
    ours, tuned, ours_shuffled, tuned_shuffled, single = in_turn(timers, repeats)
    report("times the time of the tuned pipeline", ours / tuned, at_most=1.1)
    report("times its time, both shuffled", ours_shuffled / tuned_shuffled, at_most=1.1)
    report("times as fast as parse_single_example", single / ours, at_least=8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=Path, help="a folder of JPEG files")
    parser.add_argument("--titanic", type=Path, help="Kaggle's train.csv of Titanic passengers")
    with parsed(parser, repeats=5) as arguments:
        work = arguments.work
        if arguments.photos:
            photos(arguments.photos, work, 12_000, arguments.repeats)
        if arguments.titanic:
            rows(arguments.titanic, work, 512_000, arguments.repeats)


if __name__ == "__main__":
    main()
