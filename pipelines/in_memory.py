"""Handing a job the examples that a program has in memory, or has opened as a `Split`."""

import dataclasses
from typing import Any

from recordmill.pipelines.job import Job
from recordmill.readers.split import Split
from recordmill.readers.values import read_examples
from recordmill.schemas.arrays import Examples
from recordmill.sources.examples.elements import with_json_text
from recordmill.sources.examples.memory import kept_schema, spool


def with_data(job: Job, data: Any, scratch: str) -> Job:
    """Return a job whose examples are staged. Those of a Split keep their types and classes."""
    if not isinstance(split := data, Split):
        return job.with_context(given=spool(data, scratch))
    source = job.recipe.source
    assert isinstance(source, Examples)
    if not (kept := kept_schema(split.schema, source, job.context.previous)):
        return job.with_context(given=spool(split, scratch))
    if kept.annotations:
        source = dataclasses.replace(source, label=kept.label)
        job = job.with_context(recipe=dataclasses.replace(job.recipe, source=source))
    examples = read_examples(split.reader.blocks(), split.schema, fill=False)
    examples = (with_json_text(it, kept.features) for it in examples)
    return job.with_context(given=spool(examples, scratch), features=kept.features)
