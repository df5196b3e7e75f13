"""Finding a function's results in the previous version, by a hash of its code and its input."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import apache_beam as beam
import msgspec
import numpy as np
from apache_beam.pvalue import PCollection, TaggedOutput

from recordmill.features.contents import stored_columns
from recordmill.formats.arrow_blobs import load, scatter
from recordmill.formats.draws import Hashes, draws
from recordmill.formats.hashing import hash_rows, hash_texts, places_among
from recordmill.formats.json_text import to_json
from recordmill.formats.lists import Distinct, columns_of, repeated
from recordmill.formats.ranges import joined_ranges
from recordmill.readers.arrow import arrow_column
from recordmill.readers.values import ExampleColumns
from recordmill.reporting.stats import Merged
from recordmill.schemas.features import Nested
from recordmill.sources.examples.elements import as_array
from recordmill.sources.examples.stats import Loaded, Values
from recordmill.sources.files.decoding import FILES
from recordmill.store.builds import BuildContext
from recordmill.store.index import BESIDE
from recordmill.store.recorded import recorded_settings
from recordmill.store.shard_reader import ShardReader
from recordmill.store.split_reader import Records
from recordmill.transforms.batches import Batch
from recordmill.transforms.index import Index, IndexSlice, buckets_of, slices_by_key
from recordmill.transforms.order import old_runs
from recordmill.transforms.previous import PreviousSlice, list_previous, read_previous
from recordmill.transforms.results import refused, stage_results
from recordmill.transforms.stages import AllFindings, Stage, flat_map, flatten, once

_OF_RESULTS = ("part", "refusal", BESIDE)


class FoundResults(NamedTuple):
    """What is left to do, and the Results that were found."""

    new: PCollection[tuple[str, Batch | IndexSlice]]
    """Each batch under its name, and so are those of its rows that were not found."""
    stored: tuple[PCollection[Any], ...]
    stats: tuple[PCollection[Merged], ...]
    findings: AllFindings


class FindStoredResults(Stage):
    """Joins examples with the previous index, and reads the records of those that it has."""

    def expand(self, batches: PCollection[Batch]) -> FoundResults:
        tables = once(batches.pipeline, list_previous, self.context).main
        previous = tables | "Spread" >> beam.GroupByKey() | flat_map(slice_results, self.context)
        inputs = batches | flat_map(slice_inputs, self.context)
        buckets = flatten("Slices", inputs.main, previous.main) | "ByInput" >> beam.GroupByKey()
        matched = buckets | flat_map(match_results, self.context)
        read = (
            matched["stored"] | "ByRun" >> beam.GroupByKey() | flat_map(read_results, self.context)
        )
        return FoundResults(
            flatten("New", inputs["new"], matched["new"]),
            (matched.main, read.main),
            (matched.stats, read.stats),
            (matched.findings, read.findings),
        )


def slice_results(group: tuple[int, object], context: BuildContext) -> Iterator[Any]:
    """Stage one table of the previous index by bucket, if its results may hold."""
    if _may_hold(context):
        rows = yield from read_previous(group[0], context, ("split", "input", *_OF_RESULTS))
        if rows:
            inputs = Index.of(rows)["input"]
            for bucket, blob in scatter(
                rows, np.where(inputs, buckets_of(inputs, context), -1), context.scratch
            ):
                yield bucket, PreviousSlice(group[0], blob)


def slice_inputs(batch: Batch, context: BuildContext) -> Iterator[Any]:
    """Stage a batch's index by bucket, with the hash of each `input`."""
    yield TaggedOutput("new", (batch.name, batch))
    if batch.values is None:
        return
    index, values = Index.of(load(batch.index)), columns_of(batch.load_values())
    rows = np.arange(len(index), dtype=np.int32)
    index = index.with_columns(
        batch=repeated(batch.name, len(index)),
        row=rows,
        parent=draws(0, batch.name, rows.astype(np.uint64)),
        input=_input_hashes(index, values, context),
        **({FILES: values[FILES]} if FILES in values else {}),
    )
    if _may_hold(context):
        yield from slices_by_key(
            batch.name, index.select(), buckets_of(index["input"], context), context.scratch
        )
    else:
        yield from _to_call(index, context)


def match_results(
    group: tuple[int, Iterable[IndexSlice | PreviousSlice]], context: BuildContext
) -> Iterator[Any]:
    """Send each example to its old records, or else to the function. A refusal holds too."""
    slices = list(group[1])
    if not (current := [it for it in slices if isinstance(it, IndexSlice)]):
        return
    new, earlier = (
        Index.gather(current),
        sorted(it for it in slices if isinstance(it, PreviousSlice)),
    )
    old = _whole_results(Index.of(load(*(it.blob for it in earlier)))) if earlier else Index(0)
    starts, ends = (old["input"].searchsorted(new["input"], side) for side in ("left", "right"))
    yield from _to_call(new.take(starts == ends), context)
    if not (starts < ends).any():
        return
    theirs = old.take(
        joined_ranges(starts, ends - starts), (*_OF_RESULTS, "old_shard", "old_record")
    )
    found = new.take(np.repeat(np.arange(len(new)), ends - starts)).with_columns(
        **columns_of(theirs.select())
    )
    if (is_refused := found["old_shard"] < 0).any():
        yield from refused(
            f"{group[0]}",
            found.take(is_refused, set(found.names()) - {"old_shard", "old_record"}),
            context,
        )
    if len(found := found.take(~is_refused)):
        runs = old_runs(found, found["old_shard"], context)
        distinct = Distinct.by(found["old_shard"], runs)
        for number, piece in slices_by_key(
            f"{group[0]:09d}", found.select(), distinct.of_row, context.scratch
        ):
            first = distinct.firsts[number]
            yield TaggedOutput(
                "stored", ((int(found["old_shard"][first]), int(runs[first])), piece)
            )


def read_results(
    group: tuple[tuple[int, int], Iterable[IndexSlice]], context: BuildContext
) -> Iterator[Any]:
    """Yield some records of one old shard as Results. No file in them is decoded."""
    index, version, shard = Index.gather(group[1]), context.version, context.old_shards[group[0][0]]
    numbers, places = np.unique(index["old_record"], return_inverse=True)
    reader = ShardReader(version, shard.info)
    records = reader.take(numbers)
    schema = (
        version.schema if version.split(shard.split).labelled else version.schema.without_label()
    )
    names = [it for it in schema.features if it not in schema.derived]
    columns = ExampleColumns(
        Records([records[it] for it in places], numbers[places], reader.where), schema, names
    )
    names = [it for it in names if columns.present.get(it, np.True_).any()]
    kept = {name: arrow_column(columns, name) for name in names if schema[name].is_file}
    kept |= {it.removeprefix(BESIDE): index.column(it) for it in index.names([BESIDE])}
    block = Loaded(np.arange(len(index)), {name: _values(columns, name) for name in names})
    index = index.take(block.lines, set(index.names()) - {"old_shard", "old_record", "refusal"})
    yield from stage_results(
        "\0{:09d}.{:09d}".format(*group[0]), index, block, kept, schema, context
    )


def _may_hold(context: BuildContext) -> bool:
    """Whether the previous version has results of this function, with class ids that still hold."""
    if not context.previous or context.recipe.rebuild:
        return False
    classes = context.version.schema.as_read.classes
    is_same = (
        recorded_settings(context.version).get("function_code") == context.recipe.function_code
    )
    return is_same and classes == context.schema.classes[: len(classes)]


def _input_hashes(index: Index, values: dict[str, Any], context: BuildContext) -> Hashes:
    """Files are known by their bytes and by how they decode, so that none is decoded for this."""
    schema = context.schema
    if index.lists_files:
        hashes = index["record_hash"] + hash_texts(index.column("facts"))
    else:
        hashes = hash_rows(stored_columns(values, schema).items(), len(index), 1)[0]
    features = [
        (name, it.describe(), getattr(it, "preprocessing", None))
        for name, it in schema.features.items()
    ]
    made = msgspec.json.encode([context.recipe.function_code, features]).decode()
    return draws(0, made, hashes)


def _to_call(index: Index, context: BuildContext) -> Iterator[TaggedOutput]:
    if len(index):
        names = index.column("batch")
        distinct = Distinct.by(names)
        for number, piece in slices_by_key(
            f"{index.bucket:09d}", index.select(), distinct.of_row, context.scratch
        ):
            yield TaggedOutput("new", (str(names[distinct.firsts[number]]), piece))


def _whole_results(old: Index) -> Index:
    """Return, in order, each result once for every input that has lost none."""
    holds = (old["old_shard"] >= 0) | np.asarray(old.column("refusal").is_valid())
    names = old["input"] + old["part"].astype(np.uint64)
    lost = old["input"][places_among(names, names[holds]) < 0]
    rows = np.flatnonzero(holds & (places_among(old["input"], lost) < 0))
    rows = rows[np.unique(names[rows], return_index=True)[1]]
    return old.take(rows[np.lexsort((old["part"][rows], old["input"][rows]))])


def _values(columns: ExampleColumns, name: str) -> Values:
    feature, values = columns.schema[name], columns.values[name]
    present = columns.present.get(name, np.full(len(values), True))
    if feature.is_file:
        return [None] * len(values)
    if isinstance(feature, Nested):
        values = np.fromiter(map(to_json, values), object)
    if present.all() and None not in feature.shape:
        return values
    return [
        as_array(it) if is_there else None for it, is_there in zip(values, present, strict=True)
    ]
