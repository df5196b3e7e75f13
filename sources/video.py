"""Video files as a source."""

import contextlib
import functools
import importlib.util
from collections.abc import Generator
from typing import Any

from recordmill.errors import BadInputError, CorruptDataError, DataError, UsageError
from recordmill.formats import video
from recordmill.formats.images.signatures import suffix
from recordmill.formats.lists import values_of, with_columns
from recordmill.reporting.findings import Finding
from recordmill.schemas.source_file import SourceFile
from recordmill.schemas.video import Video
from recordmill.sources.files.decoding import read_part, with_faults
from recordmill.sources.files.labelled import LabelledReader
from recordmill.sources.files.table import FileTable, file_keys, files_in, in_segments
from recordmill.store.builds import BuildContext
from recordmill.store.index import shard_index
from recordmill.store.parts import for_each_file
from recordmill.store.recorded import recorded_settings
from recordmill.store.versions import open_version
from recordmill.text import needs_extra


class VideoReader(LabelledReader[Video]):
    """With `--clip`, it finds the length of each new file before any is decoded."""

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
        context, clip = self.context, self.source.clip
        if not clip:
            return in_segments(files, [1] * len(files))
        known = _counted(context.previous, context.staging.run) if context.reuses_files else {}

        def count(file: SourceFile) -> int | BadInputError:
            found = known.get((file.key, file.size, file.revision))
            return found or read_part(file, lambda opened: video.count_clips(opened, clip))

        counts = list(for_each_file(count, files_in(files)))
        files = with_faults(files, counts)
        return in_segments(files, [it if isinstance(it, int) else 1 for it in counts])


@functools.lru_cache(1)
def _counted(previous: str, run: str) -> dict[tuple[Any, ...], int]:
    """Return how many clips each long file had, by its key, size and revision. Once in a `run`."""
    version, names = open_version(previous), ("key", "size", "revision", "segments")
    counts: dict[tuple[Any, ...], int] = {}
    for _, shard in version.shards:
        with contextlib.suppress(CorruptDataError):  # Its files are then read again.
            if (rows := shard_index(version, shard, names)) and "segments" in rows.schema.names:
                rows = with_columns(rows, key=file_keys(rows["key"])).select(names).drop_null()
                counts |= {it[:3]: it[3] for it in zip(*map(values_of, rows.columns), strict=True)}
    return counts
