"""`--embed`: a file of embeddings for each shard, and the suspects that they show."""

import contextlib
import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from apache_beam.pvalue import AsIter, AsSingleton, PCollection, TaggedOutput
from msgspec.structs import replace
from PIL import Image

from recordmill.errors import CorruptDataError, UsageError
from recordmill.features.kinds import codec_for
from recordmill.formats.checksums import digest
from recordmill.formats.draws import Hashes, draw_each
from recordmill.formats.images.pixels import to_image
from recordmill.formats.ranges import Positions
from recordmill.readers.columns import read_class_ids, read_values
from recordmill.readers.embeddings import Vectors, stored_vectors, unit_vectors
from recordmill.readers.values import ExampleColumns
from recordmill.reporting.findings import Increment, flagged
from recordmill.reporting.stats import Merged
from recordmill.schemas.flaws import Suspect
from recordmill.schemas.manifest import FileInfo, Manifest
from recordmill.sources.pretrained import Model
from recordmill.store.builds import BuildContext
from recordmill.store.codes import LISTS_FILES
from recordmill.store.index import read_table, write_table
from recordmill.store.layout import SUSPECTS, embeddings_name
from recordmill.store.parts import stage_part
from recordmill.store.split_reader import SplitReader
from recordmill.store.versions import Version, open_version
from recordmill.store.writer import WrittenShard
from recordmill.transforms.describe import Described
from recordmill.transforms.stages import Result, Stage, count, flat_map, once, summed
from recordmill.transforms.suspect_labels import Judge, LabelSums, Points

_AT_ONCE = 16


class EmbeddedShard(NamedTuple):
    """A shard, and its file of embeddings."""

    shard: WrittenShard
    file: FileInfo


class EmbedImages(Stage):
    """Shards to the same shards. Only images that the previous version lacks go to the model."""

    def __init__(
        self, context: PCollection[BuildContext], described: PCollection[Described], model: Model
    ) -> None:
        super().__init__(context)
        self._described, self._model = AsSingleton(described), model

    def expand(self, shards: PCollection[WrittenShard]) -> Result[WrittenShard]:
        sides, pipeline = (self.context, self._described), shards.pipeline
        embedded = shards | flat_map(embed_shard, *sides, self._model)
        judge = once(pipeline, fit_judge, summed("Labels", embedded.stats)).main
        judged = embedded.main | flat_map(judge_shard, *sides, AsSingleton(judge))
        listed = once(pipeline, list_suspects, self.context, AsIter(judged["suspects"]))
        return Result(judged.main, (embedded.findings, listed.findings))


def embed_shard(
    shard: WrittenShard, context: BuildContext, described: Described, model: Model
) -> Iterator[Any]:
    """Write the embeddings of a shard's first image feature, and yield their sums."""
    if not described.schema.images:
        raise UsageError(
            "--embed needs examples that have an image. For arrays, pass --image NAME."
        )
    reader = _reader(shard, context, described)
    hashes = draw_each(0, model.digest, _image_digests(reader))
    vectors = dict(_earlier_vectors(hashes, context))
    images = _images(reader, np.flatnonzero([it not in vectors for it in hashes.tolist()]))
    while batch := dict(itertools.islice(images, _AT_ONCE)):
        found = model.embed(list(batch.values()))
        vectors.update(zip(hashes[list(batch)].tolist(), found, strict=True))
        count("embedded", len(batch))
    blank = np.zeros(len(next(iter(vectors.values() or model.embed([Image.new("L", (8, 8))])))))
    rows = [vectors.get(it, blank).astype("<f2").tobytes() for it in hashes.tolist()]
    table = {"embedded": hashes, "embedding": pa.array(rows, pa.binary(2 * len(blank)))}
    name = embeddings_name(shard.info.name)
    yield (file := write_table(context.staging.draft, name, [pa.record_batch(table)]))
    yield from (EmbeddedShard(shard, file), LabelSums.of(_points(reader, file)))


def fit_judge(stats: Merged) -> Iterator[Judge]:
    """Yield what all shards together say of each class."""
    yield Judge(stats[LabelSums])


def judge_shard(
    embedded: EmbeddedShard, context: BuildContext, described: Described, judge: Judge
) -> Iterator[WrittenShard | TaggedOutput]:
    """Yield a shard, and tag its suspects."""
    reader = _reader(embedded.shard, context, described)
    points, keys = _points(reader, embedded.file), read_values(reader, "key")
    names = [*map(str, described.schema.classes), None]
    for row, found in judge.suspects(points, names):
        key, label = str(keys[row]), names[points.labels[row]]
        suspect = replace(found, key=key, split=embedded.shard.split, label=label)
        yield TaggedOutput("suspects", suspect)
    yield embedded.shard


def list_suspects(context: BuildContext, found: Iterable[Suspect]) -> Iterator[Any]:
    """Yield the first lines of suspects.jsonl: wrong labels and then outliers, by their scores."""
    lines = sorted(found, key=lambda it: (it.flag == "outlier", -(it.score or 0), it.key))
    yield from (Increment(flagged(it.flag), 1) for it in lines)
    yield stage_part(SUSPECTS, "", msgspec.json.Encoder().encode_lines(lines), context.scratch)


def _reader(shard: WrittenShard, context: BuildContext, described: Described) -> SplitReader:
    """Read a shard of the draft as if it were a whole version."""
    split = replace(described.splits[shard.split], shards=(shard.info,))
    manifest = Manifest(
        **dict.fromkeys(("run", "created", "created_by", "schema_digest"), ""),  # type: ignore[arg-type]
        version=context.staging.number,
        parent=None,
        compression=context.recipe.compression,
        splits={shard.split: split},
        codes=(LISTS_FILES,) if context.recipe.source.file_features else (),
    )
    return SplitReader(Version(context.staging.draft, manifest, described.schema), shard.split)


def _image_columns(reader: SplitReader, rows: Positions) -> Iterator[tuple[str, ExampleColumns]]:
    name = next(iter((schema := reader.version.schema).images))
    return ((name, ExampleColumns(it, schema, [name])) for it in reader.read([rows]))


def _image_digests(reader: SplitReader) -> list[str]:
    blocks = _image_columns(reader, np.arange(len(reader)))
    return [
        digest(it.tobytes() if isinstance(it, np.ndarray) else it or b"")
        for name, block in blocks
        for it in block.values[name]
    ]


def _images(reader: SplitReader, rows: Positions) -> Iterator[tuple[int, Image.Image]]:
    for name, block in _image_columns(reader, rows):
        codec, decode = codec_for(block.schema[name]), block.decoder(name)
        for row in np.flatnonzero(block.has(name)).tolist():
            if (pixels := codec.picture(decode(row))) is not None:
                yield int(block.positions[row]), to_image(pixels)


def _points(reader: SplitReader, file: FileInfo) -> Points:
    version, labels = reader.version, np.full(len(reader), -1)
    schema, hashes = version.schema, read_table(version, file, ["embedded"])["embedded"].to_numpy()
    has_one_class = schema.classes and not schema[str(schema.label)].shape
    if has_one_class and version.split(min(reader.splits)).labelled:
        labels[:] = [it[0] for it in read_class_ids(reader, schema)]
    return Points(hashes, labels, unit_vectors(stored_vectors(version, file)))


def _earlier_vectors(hashes: Hashes, context: BuildContext) -> Iterator[tuple[int, Vectors]]:
    if context.staging.parent and not context.recipe.rebuild:
        for version, file, known in _earlier_hashes(context.staging.parent, context.staging.run):
            if (is_wanted := np.isin(known, hashes)).any():
                vectors = stored_vectors(version, file)[is_wanted]
                yield from zip(known[is_wanted].tolist(), vectors, strict=True)


@functools.lru_cache(1)
def _earlier_hashes(path: str, run: str) -> list[tuple[Version, FileInfo, Hashes]]:
    """Each process reads them once for a run."""
    version, found = open_version(path), []
    for file in version.embeddings.values():
        with contextlib.suppress(CorruptDataError):  # Its images are embedded again.
            hashes = read_table(version, file, ["embedded"])["embedded"].to_numpy()
            found.append((version, file, hashes))
    return found
