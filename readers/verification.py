"""Checking every byte and record of a dataset."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from recordmill.errors import CorruptDataError, SchemaError
from recordmill.features.kinds import codec_for
from recordmill.readers.dataset import Expect, open_expected, read_expected
from recordmill.readers.foreign import open_foreign
from recordmill.readers.leaks import with_leaks
from recordmill.readers.split import Split
from recordmill.readers.values import ExampleColumns
from recordmill.schemas.expectations import check_expected
from recordmill.schemas.summary import Summary, summarize
from recordmill.storage.files import storage_for
from recordmill.store.shard_reader import check_whole
from recordmill.store.versions import Version, check_size, is_dataset, read_checked
from recordmill.text import counted, printable

_SHOWN = 20

_Problem = CorruptDataError | SchemaError


def verify(dataset: str | os.PathLike[str], *, expect: Expect = None) -> Summary:
    """Check every checksum, count and record of a dataset, and return its `Summary`.

    Its `leaks` and `warnings` say which held-out examples have a copy or their person in train.

    Args:
        dataset: A dataset's folder, one version's folder, or TFRecord files from another tool.
        expect: The features that your model needs, as for `open`.

    Raises:
        CorruptDataError: A file is damaged. The message has the first problem of each such file.
        SchemaError: A record does not match the schema, or the schema does not match `expect`.
    """
    if not is_dataset(dataset) and (foreign := open_foreign(os.fspath(dataset))):
        if expect is not None:
            check_expected(foreign.schema, read_expected(expect), foreign.summary.path)
        return foreign.summary
    version = open_expected(dataset, expect)
    problems = list(_problems(version))
    if not problems:
        return with_leaks(summarize(*version), version)
    lines = [str(problem) for problem in problems[:_SHOWN]]
    if len(problems) > _SHOWN:
        lines.append(f"And {counted(len(problems) - _SHOWN, 'more problem')}.")
    raise type(problems[0])("\n".join(lines))


def _problems(version: Version) -> Iterator[_Problem]:
    splits = version.manifest.splits
    shards = [shard for split in splits.values() for shard in split.shards]
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        for name, split in splits.items():
            checks = [partial(_verify_shard, version, name, it) for it in range(len(split.shards))]
            results = list(pool.map(_attempt, checks))
            problems = [result for result in results if isinstance(result, _Problem)]
            yield from problems
            if not problems:
                counts: Counter[int] = sum(
                    (r for r in results if isinstance(r, Counter)), Counter()
                )
                found = tuple(counts[id_] for id_ in range(len(split.class_counts)))
                if found != split.class_counts:
                    yield CorruptDataError(
                        f"{version.path}: {name} has the class counts {found}, but the manifest "
                        f"says {split.class_counts}."
                    )
    others = (file for shard in shards for file in (shard.index, shard.sources, shard.offsets))
    for file in [*version.manifest.files, *filter(None, others)]:
        if isinstance(result := _attempt(partial(read_checked, version.path, file)), _Problem):
            yield result
    listed = {shard.name for shard in shards}
    for entry in sorted(storage_for(version.path).list(version.path)):
        if entry.name not in listed and entry.name.startswith(tuple(f"{s}-" for s in splits)):
            yield CorruptDataError(
                f"{version.path}/{printable(entry.name)} is not in the manifest, but a glob for "
                "its split's shards would match it. Move it elsewhere."
            )


def _verify_shard(version: Version, name: str, number: int) -> Counter[int]:
    """Check one shard, and count its class ids."""
    split, counts = Split(version, name), Counter[int]()
    label = version.schema.label if version.split(name).class_counts else None
    shard, schema = split.reader.shards[number], split.schema
    check_size(version.path, shard.info)
    shard.checks_records = True
    # Records first, because their errors can say where the damage is.
    for records in split.reader.of_shard(shard).blocks():
        columns = ExampleColumns(records, schema)
        for each, value in columns.decoded_files():
            counts.update(codec_for(schema[each]).class_ids(value) if each == label else ())
        if label and not schema[label].is_file:
            ids = columns.values[label]
            counts.update((np.concatenate(ids) if schema[label].shape else ids).tolist())
    shard.check_ends()
    check_whole(version.path, shard.info)
    return counts


def _attempt(check: Callable[[], object]) -> object:
    try:
        return check()
    except (CorruptDataError, SchemaError) as problem:
        return problem
