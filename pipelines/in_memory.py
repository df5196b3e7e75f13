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
    found = _links_of(split, with_people=not job.recipe.split_by_time)
    if not (kept := kept_schema(split.schema, source, job.context.previous)):
        return job.with_context(given=spool(split, scratch, found))
    if kept.annotations:
        source = dataclasses.replace(source, label=kept.label)
        job = job.with_context(recipe=dataclasses.replace(job.recipe, source=source))
    examples = read_examples(split.reader.blocks(), split.schema, fill=False)
    examples = (with_json_text(it, kept.features) for it in examples)
    return job.with_context(given=spool(examples, scratch, found), features=kept.features)


def _links_of(split: Split, with_people: bool) -> dict[str, Hashes]:
    """Return the links that only the index has, such as a patient. The others are found again."""
    version = split.reader.version
    names = [
        it
        for it in links.recorded_links(codes_of(version.manifest))
        if it in (links.GROUP, links.SEGMENTS)
        or (
            with_people
            and it.startswith(links.PERSON)
            and it.removeprefix(links.PERSON) not in split.schema.features
        )
    ]
    found = {name: np.zeros(len(split), np.uint64) for name in names}
    for positions, reader in split.reader.by_shard() if names else ():
        index = shard_index(version, reader.shards[0].info, names)
        for name, hashes in columns_of(index).items() if index else ():
            found[name][positions] = hashes.fill_null(0).to_numpy()[reader.numbers]
    return {links.EARLIER_GROUP if it == links.GROUP else it: found[it] for it in names}
