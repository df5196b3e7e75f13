"""Reading, beside hand-written tf.data pipelines and beside the build."""

import collections
import functools
import shutil

import inputs
import pandas
from measure import RECORDMILL, Bench
from peers import hand_written

import recordmill

SIDE, PHOTO_BATCH, ROW_BATCH = 208, 32, 256


def epoch(batches):
    return functools.partial(collections.deque, batches, 0)


def run(bench: Bench) -> None:
    photos(bench)
    rows(bench)
    whole_dataset(bench)


def photos(bench: Bench) -> None:
    folder = inputs.photos(bench, 12_000)
    source = recordmill.Images(folder, size=SIDE)
    data = recordmill.build(source, bench.work / "built-photos", val_ratio=0, shards=4)
    train, feed = data["train"], {"batch_size": PHOTO_BATCH, "shuffle": True, "as_supervised": True}
    ways = {
        "load": recordmill.load(data.path, **feed),
        "Tuned tf.data": hand_written.tuned_photos(train.files, SIDE, PHOTO_BATCH, exact=True),
        "Textbook tf.data": hand_written.textbook_photos(folder, SIDE, PHOTO_BATCH),
        "batches": train.batches(**feed),
    }
    bench.compare("A shuffled epoch of 12,000 photos", {n: epoch(it) for n, it in ways.items()})


def rows(bench: Bench) -> None:
    file = inputs.rows(bench, 200_000) / "rows.csv"
    source = recordmill.Table(file, label="Survived")
    data = recordmill.build(source, bench.work / "built-rows", val_ratio=0, shards=4)
    train = data["train"]
    peer = train.files, hand_written.row_spec(data.schema), ROW_BATCH
    ways = {
        "load": epoch(recordmill.load(data.path, batch_size=ROW_BATCH)),
        "Tuned tf.data": epoch(hand_written.tuned_rows(*peer, shuffle=False)),
        "batches": epoch(train.batches(ROW_BATCH)),
        "batches, shuffled": epoch(train.batches(ROW_BATCH, shuffle=True)),
        "to_arrow": train.to_arrow,
        "to_torch, shuffled": epoch(train.to_torch().loader(ROW_BATCH, shuffle=True)),
    }
    bench.compare("An epoch of 200,000 rows", ways)
    frame, preprocess = pandas.read_csv(file, nrows=100_000), recordmill.Preprocessor(data)
    ways = {
        "pandas' to_dict": lambda: frame[:10_000].to_dict("records"),
        "Preprocessor": lambda: preprocess(frame[:10_000]),
    }
    bench.compare("A DataFrame of 10,000 rows", ways)
    dicts = [{n: it for n, it in row.items() if it == it} for row in frame.to_dict("records")]

    def build(source, **settings):
        shutil.rmtree(bench.output, ignore_errors=True)
        recordmill.build(source, bench.output, **settings)

    table = recordmill.Table(inputs.rows(bench, 100_000), label="Survived")
    ways = {"A CSV file": lambda: build(table), "Dicts": lambda: build(dicts, label="Survived")}
    bench.compare("recordmill.build of 100,000 rows", ways)


def whole_dataset(bench: Bench) -> None:
    folder = inputs.rows(bench, 1_000_000)
    data = recordmill.build(
        recordmill.Table(folder, label="Survived"), bench.work / "built-million"
    )
    ways = {
        "The build": bench.build("table", folder, "--label", "Survived"),
        "verify": [*RECORDMILL, "verify", data.path],
        "export --to parquet": [*RECORDMILL, "export", data.path, bench.output, "--to", "parquet"],
    }
    bench.compare("A million rows", ways)
