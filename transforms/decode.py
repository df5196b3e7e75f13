"""Decoding and resizing each file, once and before the split."""

import functools
import itertools
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from typing import Any

import apache_beam as beam
import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from apache_beam.pvalue import AsSingleton
from isal import isal_zlib
from msgspec.structs import replace

from recordmill.errors import BadInputError, UnreadableInputError
from recordmill.features.files import StoredFile
from recordmill.features.kinds import file_codec
from recordmill.formats.arrow_blobs import load, stage
from recordmill.formats.draws import draw_each
from recordmill.formats.images.fingerprints import image_hash
from recordmill.formats.lists import mask_of, values_of, with_columns
from recordmill.formats.scratch import Blob
from recordmill.reporting import events
from recordmill.reporting.findings import (
    CARRIED,
    PROCESSED,
    Finding,
    Findings,
    Increment,
    with_findings,
)
from recordmill.reporting.rejects import Reject
from recordmill.reporting.stats import Merged
from recordmill.schemas.manifest import ExampleFacts, FileFacts
from recordmill.sources.files.decoding import (
    FILES,
    FileExample,
    as_read,
    decode_files,
    read_files,
    reject,
)
from recordmill.sources.files.table import (
    FileSlice,
    FileTable,
    digests_of,
    file_keys,
    read_digests,
    state_of,
)
from recordmill.sources.kinds import file_reader
from recordmill.sources.link_stats import LinkStats, judge_links
from recordmill.storage.files import new_path, storage_for
from recordmill.store.builds import BuildContext, Totals
from recordmill.store.gates import check_gates
from recordmill.store.parts import for_each_file
from recordmill.store.versions import open_version
from recordmill.transforms.batches import (
    Batch,
    SourceExamples,
    are_erased,
    check_source,
    stage_batch,
)
from recordmill.transforms.file_index import identities, index_of_files, known_examples
from recordmill.transforms.index import Index
from recordmill.transforms.label import Labelled
from recordmill.transforms.resume import resumed
from recordmill.transforms.stages import Composite, all_findings, flat_map, once, summed
from recordmill.transforms.stored_files import FindStoredFiles


class DecodeFiles(Composite):
    """Labelled files to Batches. Only those that the previous version has not decoded are read.

    Whatever needs no pixels is checked first, so that a wrong flag fails in seconds.
    """

    def expand(self, labelled: Labelled) -> SourceExamples:
        pipeline = labelled.files.pipeline
        found = labelled.files | FindStoredFiles(labelled.context)
        findings = (*labelled.findings, *found.findings)
        surveys = summed("Surveys", labelled.stats, *found.stats)
        settled = once(
            pipeline,
            settle_features,
            AsSingleton(labelled.context),
            surveys,
            all_findings(findings),
        )
        context = AsSingleton(settled.main)
        decoded = found.files | "Spread" >> beam.GroupByKey() | flat_map(decode_batches, context)
        checked = once(pipeline, check_source, context, summed("Totals", decoded.stats), ())
        return SourceExamples(
            decoded.main,
            checked.main,
            (*findings, settled.findings, decoded.findings, checked.findings),
        )


def settle_features(
    context: BuildContext, stats: Merged, findings: Iterable[Findings]
) -> Iterator[BuildContext | Finding]:
    """Ask any questions, and yield the context with the features of the examples."""
    found = Merged(findings)[Findings]
    sizes = {name: count for (kind, name), count in stats[Counter].items() if kind == "split"}

    try:
        schema = yield from with_findings(file_reader(context).complete(stats), found.noted)
        context = context._replace(schema=schema, totals=Totals(predefined={*sizes} - {"train"}))
        judged = judge_links(stats[LinkStats], context)
        context = yield from with_findings(judged, found.noted)
    finally:  # Any other error may come from the reading that a question left open.
        found.raise_questions()
    previous = open_version(context.staging.parent) if context.staging.parent else None
    # Publishing checks this too, but only once every file has been decoded.
    if sizes and previous and not (context.transformed or context.dry_run or previous.is_recovered):
        check_gates(context.record_schema, sizes, context.recipe, previous)
    events.send(events.Planned(sum(sizes.values()), "decoding"))
    yield context


def decode_batches(group: tuple[str, Iterable[FileSlice]], context: BuildContext) -> Iterator[Any]:
    """Yield a batch of files as examples, and another of those that are rejected."""
    name, slices = group
    files = load(*(it.blob for it in slices))
    if context.staging.erasures:
        unread = read_digests(files, np.asarray(files["digest"].is_null()))
        files = with_columns(files, digest=pc.coalesce(files["digest"], unread))
        known_by = pa.record_batch({**identities(files), "key_hash": files["key_hash"]})
        files = files.filter(~(yield from are_erased(known_by, context)))
        if (is_cut := mask_of(files["segment"].is_valid())).any():  # It may be cut otherwise now.
            whole = with_columns(
                files, segment=pa.array(np.zeros(len(files), np.int64), mask=~is_cut)
            )
            known_by = pa.record_batch(
                {
                    **identities(with_columns(whole, digest=read_digests(whole, is_cut))),
                    "key_hash": draw_each(0, "key", values_of(file_keys(files["key"]))) * is_cut,
                }
            )
            files = files.filter(~(yield from are_erased(known_by, context)))
        if not files:
            return
    scratch = context.scratch if context.dry_run else context.staging.folder
    results = _decoded(name, files, context, scratch)
    yield from resumed(context, ("decode", state_of(files), context.schema), results, scratch)
    events.send(events.Advanced(len(files)))


def _decoded(name: str, files: FileTable, context: BuildContext, scratch: str) -> Iterator[Any]:
    examples = known_examples(files, context)
    is_replaced = Index.of(files)["previous_split"] >= 0
    # A dry run decodes a file only to see if it is to be dropped, or if an edit has ruined it.
    decodes = is_replaced | (not context.dry_run or context.recipe.near_duplicates == "drop")
    new = [
        it
        for it, wanted in zip(examples, decodes, strict=True)
        if wanted and not (it.facts or it.reason)
    ]
    staged = (yield from decode_examples(new, context, scratch)) if new else None
    is_unread = [not (it.facts or it.reason or it.input.digest) for it in examples]
    unread = itertools.compress(examples, is_unread)
    for example, found in zip(unread, digests_of(files.filter(is_unread)), strict=True):
        example.input = replace(example.input, digest=found)
    new_keys, valid, stays = {it.input.key for it in new}, [], []
    for example in examples:
        if why := example.reason or _too_small(example, context.recipe.least_size):
            if not (example.reason and example.input.key in new_keys):
                yield Reject(example.input.key, why, fault=False)
        else:
            valid.append(example)
        stays.append(not why)
    yield Increment(CARRIED, sum(it.input.key not in new_keys and bool(it.facts) for it in valid))
    columns, valid = yield from file_reader(context).values(valid, files.filter(stays))
    index, valid_keys = index_of_files(examples, files, context), {it.input.key for it in valid}
    is_valid = np.array([it.input.key in valid_keys for it in examples])
    if valid:
        values = pa.record_batch(
            {**columns, FILES: pa.array(map(msgspec.msgpack.encode, valid), pa.binary())}
        )
        batch = yield from stage_batch(name, index.filter(is_valid), values, context, scratch)
        yield batch._replace(files=staged)
    if not is_valid.all():
        # Files that are damaged alike are no copies, so they must not share a split.
        groups = pc.if_else(index["group_name"].is_valid(), index["group"], index["key_hash"])
        rejected = with_columns(index, rejected=~is_valid, group=groups).filter(~is_valid)
        yield Batch(f"{name}\0rejected", stage([rejected], scratch)[0], None)


def decode_examples(
    examples: list[FileExample], context: BuildContext, scratch: str
) -> Generator[Finding, None, Blob]:
    """Fill in what decoding some examples shows, and return the file of what is to be stored."""
    codecs = list(map(file_codec, context.schema.files.values()))
    for each in (file for it in examples for file in it.source_files if file):
        if not (each.start or each.segment):  # Or a cold disk would leave the cores idle.
            storage_for(each.path).read_soon(each.path)
    read = for_each_file(functools.partial(read_files, codecs=codecs), examples)
    path, size, crc = new_path(scratch, "blobs"), 0, 0
    samples: list[list[tuple[FileExample, Any]]] = [[] for _ in codecs]
    with storage_for(path).create(path, durable=False) as output:
        for example, found in zip(examples, read, strict=True):
            try:
                if not isinstance(found, BadInputError):
                    example.input = as_read(example, found)
                stored = decode_files(example, found, codecs)
            except BadInputError as error:
                example.reason = str(error)
                if isinstance(error, UnreadableInputError):
                    example.input = replace(example.input, digest=None)
                yield from reject(example, error)
                continue
            example.facts = ExampleFacts([_facts(it, len(stored)) if it else None for it in stored])
            example.staged = []
            for file in stored:
                example.staged.append((size, len(file.data)) if file else None)
                if file:
                    size, crc = size + output.write(file.data), isal_zlib.crc32(file.data, crc)
            for codec, file, own in zip(codecs, stored, samples, strict=True):
                if file and (sample := codec.sample(file)):
                    own.append((example, sample))
                    break
    for codec, own in zip(codecs, samples, strict=True):
        fingerprints = codec.fingerprints([it for _, it in own]) if own else ()
        for (example, _), fingerprint in zip(own, fingerprints, strict=True):
            example.fingerprint = fingerprint
    yield Increment(PROCESSED, len(examples))
    return Blob(path, 0, size, crc)


def _facts(file: StoredFile, files: int) -> FileFacts:
    """A lone image needs no hash of its own, as its fingerprint and moments make one."""
    is_lone_image = files == 1 and file.facts.pixels
    return file.facts if is_lone_image else replace(file.facts, content=image_hash(file.data))


def _too_small(example: FileExample, least: tuple[int, int]) -> str | None:
    for width, height in (it.pixels.original for it in example.files if it and it.pixels):
        if width < least[0] or height < least[1]:
            return f"{width}x{height} is smaller than --min-size {least[0]}x{least[1]}"
    return None
