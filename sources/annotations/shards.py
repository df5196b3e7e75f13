"""Old shards of annotated images, whose annotations are counted again without being read."""

from collections.abc import Generator

import pyarrow as pa

from recordmill.planning.context import BuildContext
from recordmill.planning.file_table import FileTable, values_of
from recordmill.reporting.findings import Finding
from recordmill.schemas.manifest import SourceRecord
from recordmill.sources.annotations.loading import Annotator, findings_of_annotations
from recordmill.sources.annotations.pairing import decode_targets
from recordmill.sources.files.shards import FileShards


class AnnotatedShards(FileShards):
    """A record stays only if its annotation is as it was, so that can stand for what it holds."""

    def __init__(self, context: BuildContext, annotator: Annotator) -> None:
        super().__init__(context)
        self._annotator = annotator

    def other_columns(
        self, sources: list[SourceRecord], files: FileTable
    ) -> Generator[Finding, None, dict[str, pa.Array]]:
        examples = [
            self._annotator.annotate(source, decode_targets(data), draws=False) if data else None
            for source, data in zip(sources, values_of(files["annotation"]), strict=True)
        ]
        yield from findings_of_annotations(
            [source.key for source in sources], examples, self.context.scratch
        )
        return self._annotator.columns(examples)
