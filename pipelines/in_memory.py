"""Handing a job the examples that a program has in memory, or has opened as a `Split`."""

import dataclasses
from typing import Any

import numpy as np

from recordmill.formats.draws import Hashes
from recordmill.formats.lists import columns_of
from recordmill.pipelines.job import Job
from recordmill.readers.split import Split
from recordmill.readers.values import read_examples
from recordmill.schemas.arrays import Examples
from recordmill.sources.examples.elements import with_json_text
from recordmill.sources.examples.memory import kept_schema, spool
from recordmill.store import links
from recordmill.store.codes import codes_of
from recordmill.store.index import shard_index


def with_data(job: Job, data: Any, scratch: str) -> Job:
    """Return a job whose examples are staged. A Split's keep their types, classes and links."""
    if not isinstance(split := data, Split):
        return job.with_context(given=spool(data, scratch))
    source = job.recipe.source
    assert isinstance(source, Examples)
    found = _links_of(split, by_time=bool(job.recipe.split_by_time))
    if not (kept := kept_schema(split.schema, source, job.context.previous)):
        return job.with_context(given=spool(split, scratch, found))
    if kept.annotations:
        source = dataclasses.replace(source, label=kept.label)
        job = job.with_context(recipe=dataclasses.replace(job.recipe, source=source))
    examples = read_examples(split.reader.blocks(), split.schema, fill=False)
    examples = (with_json_text(it, kept.features) for it in examples)
    return job.with_context(given=spool(examples, scratch, found), features=kept.features)


def _links_of(split: Split, by_time: bool) -> dict[str, Hashes]:
    """Return the links that only the index has, such as a patient. The others are found again."""

    def is_kept(name: str) -> bool:
        kind, _, column = name.partition(":")
        is_group = name == links.GROUP or name.startswith(links.EARLIER_GROUP)
        is_person = f"{kind}:" == links.PERSON and column not in split.schema.features
        return name == links.SEGMENTS or (not by_time and (is_group or is_person))

    version = split.reader.version
    names = list(filter(is_kept, links.recorded_links(codes_of(version.manifest))))
    found = {name: np.zeros(len(split), np.uint64) for name in names}
    for positions, reader in split.reader.by_shard() if names else ():
        index = shard_index(version, reader.shards[0].info, names)
        for name, hashes in columns_of(index).items() if index else ():
            found[name][positions] = hashes.fill_null(0).to_numpy()[reader.numbers]
    if links.GROUP in found:  # The new dataset may have groups of its own.
        earlier = sum(name.startswith(links.EARLIER_GROUP) for name in found)
        found[f"{links.EARLIER_GROUP}{earlier}"] = found.pop(links.GROUP)
    # As in any source, an only person links nothing.
    return {
        n: it for n, it in found.items() if not n.startswith(links.PERSON) or len(np.unique(it)) > 1
    }
