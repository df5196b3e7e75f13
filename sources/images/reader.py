"""Image files as a source."""

import dataclasses
from collections.abc import Generator
from typing import cast

import pyarrow as pa

from recordmill.errors import UsageError
from recordmill.features.contents import Columns
from recordmill.formats.images.signatures import head_of, is_image
from recordmill.reporting.findings import Finding, Guess
from recordmill.reporting.stats import Merged
from recordmill.schemas.features import Feature, Number
from recordmill.schemas.images import Images
from recordmill.schemas.schema import Schema
from recordmill.sources.annotations.layout import look_for_annotations
from recordmill.sources.file_search import FileSearch
from recordmill.sources.files.decoding import FileExample, renamed
from recordmill.sources.files.headers import Headers
from recordmill.sources.files.labelled import LabelledReader
from recordmill.sources.files.reader import FileReader
from recordmill.sources.files.table import FileTable
from recordmill.sources.globs import Selection
from recordmill.sources.images import dicom
from recordmill.sources.images.model_garden import (
    columns_for_model_garden,
    format_column,
    schema_for_model_garden,
)
from recordmill.store.builds import BuildContext, SourcePlan


class ImageReader(LabelledReader[Images]):
    """Each example also has its stored height and width."""

    def is_own(self, path: str) -> bool:
        return is_image(path)

    def search(self) -> FileSearch:
        search = super().search()._replace(others=self.source.annotation_paths)
        # A version that records no encoding read names in cp437. Its classes must keep their ids.
        if not search.zip_encoding and any(map(_may_be_cp437, self.context.previous_classes)):
            return search._replace(zip_encoding="cp437")
        return search

    def open(self) -> Generator[Finding, None, BuildContext]:
        context = yield from super().open()
        is_annotated = cast(Images, context.recipe.source).is_annotated
        if is_annotated and context.previous and not context.version.schema.as_read.annotations:
            # Its records may not say how their photos were turned.
            return context._replace(reuses_files=False)
        return context

    def look_for_labels(self, selection: Selection) -> Generator[Finding, None, Images]:
        output = str(self.context.recipe.output)
        source = yield from look_for_annotations(self.source, selection, output)
        if source.is_annotated:
            return source
        source = yield from super().look_for_labels(selection)
        is_open = source.labels == "auto" and not (source.label_pattern or source.classes)
        if (
            is_open
            and not self.context.previous_classes
            and head_of(f"{selection.folder}/DICOMDIR")
        ):
            yield Guess({"labels": "none"}, "Beside a DICOMDIR, folders are patients, not classes.")
            return dataclasses.replace(source, labels="none")
        return source

    def plan(self, stats: Merged) -> Generator[Finding, None, SourcePlan]:
        plan = yield from super().plan(stats)
        name = self.context.recipe.group_by
        if name and not plan.details.tables.group_column and self.source.is_tag(name):
            raise UsageError(
                f"--group-by takes no DICOM tag such as {name}. Patients stay together without it."
            )
        return plan._replace(schema=dicom.with_tags(plan.schema, self.source))

    def examples_of(self, files: FileTable) -> Generator[Finding, None, FileTable]:
        return dicom.examples_of(files, self.context)

    def complete(self, stats: Merged) -> Generator[Finding, None, Schema]:
        headers = (it for found in stats[Headers].found.values() for it in found)
        if not (self.context.previous or any(it.dicom for it in headers)):
            dicom.refuse_tags(self.context.plan.schema)
        return super().complete(stats)

    def about_file(self) -> dict[str, Feature]:
        return dict.fromkeys(("height", "width"), Number(dtype="int64"))

    def as_stored(self, schema: Schema) -> Schema:
        is_for_garden = self.context.recipe.feature_names
        return super().as_stored(schema_for_model_garden(schema) if is_for_garden else schema)

    def plain_values(self, examples: list[FileExample], files: FileTable) -> dict[str, pa.Array]:
        recipe, columns = self.context.recipe, FileReader.plain_values(self, examples, files)
        found = [it.files[0].pixels if it.files and it.files[0] else None for it in examples]
        for side in "height", "width":
            columns[side] = pa.array([getattr(it, side, 0) for it in found], pa.int64())
        if recipe.feature_names:
            (image,) = self.context.schema.images.values()
            columns = columns_for_model_garden(columns, image)
        return renamed(columns, recipe.rename)

    def with_files(self, columns: Columns, files: Columns) -> dict[str, pa.Array]:
        recipe, (images,) = self.context.recipe, files.values()
        formats = format_column(images) if recipe.feature_names else {}
        return super().with_files(columns, files) | renamed(formats, recipe.rename)


def _may_be_cp437(name: str) -> bool:
    return not name.isascii() and len(name.encode("cp437", "ignore")) == len(name)
