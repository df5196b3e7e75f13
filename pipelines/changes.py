"""Deciding what is new in a source, before any job starts: nothing, some files, or anything.

Where a file is one example, the job itself finds the new ones, as it matches them by their keys.
"""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Literal, NamedTuple

from recordmill.errors import DataError
from recordmill.pipelines.job import Job
from recordmill.planning.context import BuildContext, retypes
from recordmill.schemas.inputs import NO_REVISION, Input
from recordmill.schemas.manifest import SourceRecord
from recordmill.schemas.recipe import Recipe
from recordmill.sources.archives import find_archive
from recordmill.sources.fingerprint import find_roots
from recordmill.storage.base import UNREADABLE
from recordmill.storage.files import read_file, storage_for, write_file
from recordmill.store.codes import UNLISTED_FILES, codes_of
from recordmill.store.layout import SOURCES, STAMP
from recordmill.store.parts import file_digest, parse_sources, source_record
from recordmill.store.shard_reader import is_sound, looks_sound
from recordmill.store.versions import Version
from recordmill.text import natural_order

if TYPE_CHECKING:
    from recordmill.planning.append_cache import Append

_MOST_FILES = 20_000
"""Up to this many are worth appending to, as one worker holds their list."""
_READ_BYTES = 8 * 2**20
_THREADS = 8


class Changes(NamedTuple):
    """What a build has to do."""

    recipe: Recipe
    fingerprint: str | None
    """That of the source's listing, unless the dataset is known to be up to date with it."""
    exist: bool = True
    append: "Append | None" = None
    """Set if the source has only grown."""

    def mark_done(self, version: Version, job: Job) -> None:
        """Leave the fingerprint beside a version, so that an idle night needs only a listing."""
        if not self.fingerprint or _lacks_unreadable_files(version):
            return
        if UNLISTED_FILES in codes_of(version.manifest):  # No listing shows if they change.
            return
        # The job used the same listing, unless a path has come to lead somewhere else.
        if find_roots(job.recipe) == job.roots:
            write_file(f"{self.recipe.output}/{STAMP}", _stamp(self.fingerprint, version))


def find_changes(job: Job, asked: Recipe) -> Changes:
    """Compare a job's source with the previous version."""
    context, source = job.context, asked.source
    listing = None if job.function else job.listing  # Nothing shows that a function has changed.
    changes = Changes(asked, listing.fingerprint(asked) if listing else None)
    if not context.reuses_records:
        return changes
    has_more_to_do = asked.forget_removed or retypes(asked, context.version)
    if changes.fingerprint and not has_more_to_do and _is_done(changes.fingerprint, context):
        return Changes(asked, None, exist=False)
    if source.file_is_example or not is_sound(context.version):
        return changes
    if (append := _compare_files(context)) is None:
        return changes
    if not append.fresh:
        return changes._replace(exist=False)
    return changes._replace(append=_with_cache(append, context))


def _stamp(fingerprint: str, version: Version) -> bytes:
    return f"{fingerprint} {version.manifest.run}\n".encode()


def _is_done(fingerprint: str, context: BuildContext) -> bool:
    path, version = f"{context.staging.output}/{STAMP}", context.version
    is_stamped = storage_for(path).stat(path) and read_file(path) == _stamp(fingerprint, version)
    return bool(is_stamped) and looks_sound(version)


def _lacks_unreadable_files(version: Version) -> bool:
    """A file that could not be read may come back with nothing in its listing changed."""
    if not (version.manifest.inputs.rejected and version.has(SOURCES)):
        return False
    return any(each.revision == NO_REVISION for each in parse_sources(version.read(SOURCES)))


def _compare_files(context: BuildContext) -> "Append | None":
    """Return how a source has grown, or None if a file was edited or is gone."""
    from recordmill.planning.append_cache import Append, AppendCache
    from recordmill.sources.kinds import reader_for

    if any(map(find_archive, context.recipe.input_paths)):
        return None
    before = {source.key: source for source in parse_sources(context.version.read(SOURCES))}
    try:
        listed = list(reader_for(context).search().list_all())
    except DataError:  # The job will say so.
        return None
    inputs = [item for item in listed if isinstance(item, Input)]
    if before.keys() - {item.key for item in inputs}:
        return None
    append = Append(AppendCache(), [], [], [it for it in listed if not isinstance(it, Input)])
    grows = context.recipe.source.files_grow
    with ThreadPoolExecutor(_THREADS) as pool:
        states = pool.map(lambda item: _state(item, before.get(item.key), grows), inputs)
        for item, state in zip(inputs, states, strict=True):
            if state == "edited":
                pool.shutdown(cancel_futures=True)
                return None
            if state == "fresh":
                append.fresh.append(item)
            else:
                append.unread_files.append(source_record(item, digest=before[item.key].digest))
    return append


def _with_cache(append: "Append", context: BuildContext) -> "Append | None":
    """Return `append` with the version's cache, if appending gives what a full run would."""
    from recordmill.planning.append_cache import open_cache
    from recordmill.sources.kinds import reader_for

    recipe, version = context.recipe, context.version
    # A ready-made split can take examples from the others, or give its own a label.
    if len(append.fresh) + len(append.unread_files) > _MOST_FILES or any(
        item.held_out for item in append.fresh
    ):
        return None
    if not reader_for(context).can_append():
        return None
    if not recipe.shuffle or recipe.test_ratio:  # Examples that keep their order must come last.
        pooled = (s for s in parse_sources(version.read(SOURCES)) if s.split in (None, "train"))
        last = max((natural_order(source.key) for source in pooled), default="")
        if any(natural_order(item.key) < last for item in append.fresh):
            return None
    cache = open_cache(context.staging.output, version)
    return None if cache is None else append._replace(cache=cache)


def _state(
    item: Input, old: SourceRecord | None, grows: bool
) -> Literal["same", "fresh", "edited"]:
    if old is None:
        return "fresh"
    if old.split != item.split or old.digest is None or item.size < old.size:
        return "edited"
    if item.size == old.size:
        same = item.revision == old.revision or file_digest(item) == old.digest
        return "same" if same else "edited"
    return "fresh" if grows and _has_only_more_lines(item, old) else "edited"


def _has_only_more_lines(item: Input, old: SourceRecord) -> bool:
    start, part = hashlib.sha256(), b"\n"
    try:
        for offset in range(0, old.size, _READ_BYTES):
            start.update(part := read_file(item.path, offset, min(_READ_BYTES, old.size - offset)))
    except UNREADABLE:
        return False
    return f"sha256:{start.hexdigest()}" == old.digest and part.endswith(b"\n")
