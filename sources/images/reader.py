"""Image files as a source."""

from collections.abc import Generator, Iterator
from typing import cast

from recordmill.formats.images.signatures import is_image
from recordmill.planning.context import BuildContext
from recordmill.reporting.findings import Finding
from recordmill.schemas.features import Feature, Image, Number
from recordmill.schemas.images import Images
from recordmill.schemas.schema import Schema
from recordmill.sources.annotations.layout import look_for_annotations
from recordmill.sources.file_search import FileSearch
from recordmill.sources.files.labelled import LabelledReader
from recordmill.sources.files.loading import Chunk
from recordmill.sources.globs import Selection
from recordmill.sources.images.loading import load_images
from recordmill.sources.images.model_garden import batch_for_model_garden, schema_for_model_garden
from recordmill.store.writer import Batch


class ImageReader(LabelledReader[Images]):
    """Each example also has its stored height and width."""

    def is_own(self, path: str) -> bool:
        return is_image(path)

    def search(self) -> FileSearch:
        search = super().search()._replace(others=list(self.source.annotation_paths.values()))
        # A version that records no encoding read names in cp437. Its classes must keep their ids.
        if not search.zip_encoding and any(map(_may_be_cp437, self.context.previous_classes)):
            return search._replace(zip_encoding="cp437")
        return search

    def open(self) -> Generator[Finding, None, BuildContext]:
        context = yield from super().open()
        is_annotated = cast(Images, context.recipe.source).is_annotated
        if is_annotated and context.previous and not context.version.schema.annotations:
            # Its records may not say how their photos were turned.
            return context._replace(reuses_records=False, links_shards=False)
        return context

    def look_for_labels(self, selection: Selection) -> Generator[Finding, None, Images]:
        output, snapshot = str(self.context.recipe.output), self.context.snapshot
        source = yield from look_for_annotations(self.source, selection, output, snapshot)
        return source if source.is_annotated else (yield from super().look_for_labels(selection))

    def about_file(self) -> dict[str, Feature]:
        return dict.fromkeys(("height", "width"), Number(dtype="int64"))

    def as_stored(self, schema: Schema) -> Schema:
        is_for_garden = self.context.recipe.feature_names
        return super().as_stored(schema_for_model_garden(schema) if is_for_garden else schema)

    def load_chunk(self, chunk: Chunk) -> Iterator[Batch | Finding]:
        recipe, image = self.context.recipe, self.context.schema.find(Image)
        steps = image.steps if image else self.source.preprocessing
        for found in load_images(chunk, steps, self.context.plan.schema):
            if isinstance(found, Batch):
                found = batch_for_model_garden(found) if recipe.feature_names else found
                found = found.renamed(recipe.rename)
            yield found


def _may_be_cp437(name: str) -> bool:
    return not name.isascii() and len(name.encode("cp437", "ignore")) == len(name)
