"""Video files as a source."""

import contextlib
import importlib.util
from collections.abc import Generator

from recordmill.errors import BadInputError, DataError, UsageError
from recordmill.formats import video
from recordmill.formats.images.signatures import suffix
from recordmill.reporting.findings import Finding
from recordmill.schemas.source_file import SourceFile
from recordmill.schemas.video import Video
from recordmill.sources.files.decoding import open_input
from recordmill.sources.files.labelled import LabelledReader
from recordmill.sources.files.table import FileTable, files_in, in_segments
from recordmill.storage.base import UNREADABLE
from recordmill.store.builds import BuildContext
from recordmill.store.parts import for_each_file
from recordmill.store.recorded import recorded_settings
from recordmill.text import needs_extra


class VideoReader(LabelledReader[Video]):
    """With `--clip`, it finds the length of each file before any is decoded."""

    def is_own(self, path: str) -> bool:
        return suffix(path) in video.SUFFIXES

    def open(self) -> Generator[Finding, None, BuildContext]:
        if not importlib.util.find_spec("av"):
            raise UsageError(needs_extra("Video", "video"))
        context, clip = self.context, self.source.clip
        if context.previous and not context.recipe.allow_recipe_change:
            before = recorded_settings(context.version).get("clip")
            if before and before != clip and any("#" in key for key in self.corrections.rows):
                raise DataError(
                    f"--corrections names clips of {before:g} s, which with another --clip are "
                    "other footage. Update its keys, and pass --allow-recipe-change."
                )
        return super().open()

    def examples_of(self, files: FileTable) -> Generator[Finding, None, FileTable]:
        yield from ()
        return in_segments(files, list(for_each_file(self._count_clips, files_in(files))))

    def _count_clips(self, file: SourceFile) -> int:
        if clip := self.source.clip:  # Decoding will name any fault.
            with contextlib.suppress(BadInputError, *UNREADABLE), open_input(file) as opened:
                return video.count_clips(opened, clip)
        return 1
