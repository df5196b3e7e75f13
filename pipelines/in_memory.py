"""Handing a job the examples that a program has in memory, or has opened as a `Split`."""

import dataclasses
from typing import Any

from msgspec.structs import replace

from recordmill.pipelines.job import Job
from recordmill.readers.split import Split
from recordmill.readers.values import without_missing
from recordmill.schemas.arrays import Examples
from recordmill.schemas.features import Feature, Image, Number
from recordmill.sources.examples.memory import spool
from recordmill.store.recorded import previous_classes


def with_data(job: Job, data: Any, scratch: str) -> Job:
    """Return a job whose examples are staged. Those of a Split keep their types and classes."""
    if not isinstance(split := data, Split):
        return job.with_context(given=spool(data, scratch))
    source = job.recipe.source
    assert isinstance(source, Examples)
    dropped = source.drop or ()
    if split.schema.annotations.keys() - set(dropped):  # Records have those only with their label.
        if source.label not in (None, split.schema.label) or split.schema.label in dropped:
            return job.with_context(given=spool(split, scratch))
        source = dataclasses.replace(source, label=split.schema.label)
        job = job.with_context(recipe=dataclasses.replace(job.recipe, source=source))
    features = {name: _lossless(it) for name, it in split.features.items() if name not in dropped}
    if (label := source.label) in features and (names := features[label].class_names):
        # A dataset whose classes are the bare ids goes on with them.
        earlier = previous_classes(job.context.previous, label)
        has_ids = any(isinstance(it, int) and it not in names for it in earlier)
        if has_ids or source.classes or source.task:
            features[label] = Number(dtype="int64", shape=features[label].shape)
    examples = (without_missing(example, split.schema) for example in split)
    return job.with_context(given=spool(examples, scratch), features=features)


def _lossless(feature: Feature) -> Feature:
    """The pixels have been decoded, and a second JPEG would change them."""
    if not (isinstance(feature, Image) and feature.is_file):
        return feature
    return replace(feature, encoding="png", preprocessing=replace(feature.steps, encoding="png"))
