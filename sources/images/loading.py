"""A chunk of image files to batches of examples."""

from collections.abc import Iterator

import pyarrow.compute as pc
from msgspec.structs import replace

from recordmill.reporting.findings import Finding
from recordmill.schemas.features import Image, Preprocessing
from recordmill.schemas.schema import Schema
from recordmill.sources.files.loading import Chunk, load_files
from recordmill.store.writer import Batch

_NO_CELLS = Schema(features={})


def load_images(
    chunk: Chunk, steps: Preprocessing, draft: Schema = _NO_CELLS
) -> Iterator[Batch | Finding]:
    """Yield what `load_files` does, with each image's height and width. `draft` has any cells."""
    schema = replace(draft, features=draft.features | {"image": Image.made_by(steps)})
    for found in load_files(chunk, schema):
        if isinstance(found, Batch):
            shapes = found.columns["image/shape"]
            sides = {"height": pc.list_element(shapes, 0), "width": pc.list_element(shapes, 1)}
            found = found._replace(columns={**found.columns, **sides})
        yield found
