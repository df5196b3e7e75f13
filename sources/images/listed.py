"""The photos that a build would keep, for reading them without one."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec

from recordmill.errors import DataError, UnknownSplitError
from recordmill.features.contents import (
    Contents,
    count_contents,
    describe_split,
    with_pixel_statistics,
)
from recordmill.reporting.findings import Finding, Findings
from recordmill.schemas.inputs import Input
from recordmill.schemas.recipe import Recipe
from recordmill.schemas.schema import Schema
from recordmill.sources.files.loading import Chunk
from recordmill.sources.images.loading import load_images
from recordmill.sources.images.questions import with_questions
from recordmill.store.reject_limits import judge
from recordmill.store.writer import Batch
from recordmill.text import printable, suggest


class Sifted(NamedTuple):
    """A chunk less its bad photos, or with none if its split was not asked for."""

    chunk: Chunk
    contents: Contents


class PhotoList(msgspec.Struct, frozen=True):
    """One split's photos in their stored order, and the schema of their records."""

    inputs: list[Input]
    schema: Schema
    rename: dict[str, str]
    warnings: list[str]


def sift_photos(
    chunk: Chunk, schema: Schema, recipe: Recipe, splits: Iterable[str]
) -> Iterator[Sifted | Finding]:
    """Load a chunk of one of `splits`, and keep only what that shows."""
    steps = next(iter(schema.images.values())).steps
    good: set[str] = set()
    contents: Contents = Counter()
    results = load_images(chunk, steps) if chunk.place.split in splits else ()
    for result in with_questions(results, recipe.source):
        if isinstance(result, Batch):
            good.update(source.key for source in result.sources)
            contents.update(count_contents(result.renamed(recipe.rename).columns, schema))
        else:
            yield result
    yield Sifted(chunk._replace(inputs=[i for i in chunk.inputs if i.key in good]), contents)


def list_photos(
    split: str, chunks: Iterable[Sifted], schema: Schema, findings: Findings, recipe: Recipe
) -> Iterator[PhotoList]:
    """Yield the list of one split. It fails as a build does at too many rejects."""
    inputs, contents = defaultdict[str, list[Input]](list), defaultdict[str, Contents](Counter)
    for chunk, counts in sorted(chunks, key=lambda sifted: sifted.chunk.place):
        inputs[chunk.place.split] += chunk.inputs
        contents[chunk.place.split].update(counts)
    if inputs and split not in inputs:
        where = printable(recipe.source.path)
        raise UnknownSplitError(f"{where} has no split {split!r}. {suggest(split, inputs)}")
    splits = {
        name: describe_split(len(each), contents[name], schema) for name, each in inputs.items()
    }
    if failure := judge(splits, schema, findings, recipe):
        raise DataError(failure)
    schema = with_pixel_statistics(schema, contents["train"])
    rejects = sorted(f"Left out {r.key}: {r.reason}." for r in findings.rejects if r.fault)
    yield PhotoList(
        inputs[split],
        schema if splits[split].labelled else schema.without_label(),
        dict(recipe.rename),
        [*map(printable, rejects), *findings.warnings()],
    )
