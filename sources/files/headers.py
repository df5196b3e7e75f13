"""Reading files' headers before any is decoded, for a feature that depends on them."""

import contextlib
import functools
from collections import Counter
from collections.abc import Generator, Hashable, Iterator, Mapping
from typing import IO, Any

import msgspec

from recordmill.errors import BadInputError
from recordmill.features.files import FileCodec
from recordmill.features.kinds import file_codec
from recordmill.formats.images.signatures import PHOTO_SUFFIXES, suffix
from recordmill.formats.lists import Mask
from recordmill.reporting.findings import CountedWarning, Finding, Question
from recordmill.reporting.stats import Stats
from recordmill.schemas.features import Feature, Image
from recordmill.schemas.source_file import SourceFile
from recordmill.sources.files.decoding import FileExample, decode_files, read_files, read_part
from recordmill.sources.files.table import FileTable, files_by_feature
from recordmill.sources.images.questions import choose_depth, choose_for_dicom, with_questions
from recordmill.store.builds import BuildContext
from recordmill.store.parts import for_each_file


class Headers(Stats):
    """By feature, each header that was found and the first file that has it."""

    found: dict[str, dict[Any, SourceFile]] = {}
    photos: Counter[str] = msgspec.field(default_factory=Counter)
    """By feature, how many more of its files are named as photos than not."""

    def update(self, other: "Headers") -> None:
        self.photos.update(other.photos)
        for name, headers in other.found.items():
            for header, file in headers.items():
                self.add(name, header, file)

    def add(self, name: str, header: Hashable, file: SourceFile) -> None:
        """Take in one file's header, unless it has none."""
        found = self.found.setdefault(name, {})
        if header is not None and (header not in found or file.key < found[header].key):
            found[header] = file


def read_headers(files: FileTable, is_decoded: Mask, context: BuildContext) -> Iterator[Headers]:
    """Yield the headers of some inputs. A file whose record is reused is as the dataset was."""
    headers, by_feature = Headers(), files_by_feature(files)
    for number, (name, feature) in enumerate(context.plan.schema.files.items()):
        if not (codec := file_codec(feature)).needs_headers:
            continue
        own = list(zip(is_decoded, by_feature[number], strict=True))
        headers.photos[name] = sum(
            1 if suffix(it.key) in PHOTO_SUFFIXES else -1 for _, it in own if it
        )
        if reused := next((file for is_old, file in own if is_old and file), None):
            before = list(context.version.schema.as_read.files.values())[number]
            headers.add(name, file_codec(before).header(), reused)
        if new := [file for is_old, file in own if file and not is_old]:
            headers.add(name, first := _read(new[0], codec), new[0])
            others = [file for file in new[1:] if codec.may_matter(file.key, first)]
            found = for_each_file(functools.partial(_read, codec=codec), others)
            for header, file in zip(found, others, strict=True):
                headers.add(name, header, file)
    yield headers


def settle_files(
    headers: Headers, context: BuildContext
) -> Generator[Finding, None, dict[str, Feature]]:
    """Return the features of the files, as their headers have them."""
    features, drafts = {}, context.plan.schema.files
    earlier = context.version.schema.as_read.files if context.previous else {}
    before = dict(zip(drafts, earlier.values(), strict=False))
    for name, draft in drafts.items():
        found = headers.found.get(name, {})
        feature = file_codec(draft).with_headers({it: file.key for it, file in found.items()})
        if isinstance(feature, Image):
            kinds = {it.dicom for it in found}
            if headers.photos[name] < 0 and "deep" in kinds and not feature.steps.dicom_window:
                kinds.discard("")  # A few previews beside scans.
            gray = yield from choose_for_dicom(
                name, feature, kinds, before.get(name), context.recipe
            )
            feature = gray or (
                yield from choose_depth(name, feature, found, before.get(name), context.recipe)
            )
            asked = with_questions(_remarks(found, feature), context.recipe.source)
            yield from (it for it in asked if isinstance(it, Question))
        features[name] = feature
    return features


def _remarks(found: Mapping[Any, SourceFile], image: Image) -> Iterator[CountedWarning]:
    """Decode one file of each unusual kind, so that a question about all such need not wait."""
    codec = file_codec(image)
    for file in (file for header, file in found.items() if header != codec.header()):
        example = FileExample(file, has_headers=True)
        with contextlib.suppress(BadInputError):  # Decoding will reject it.
            (stored,) = decode_files(example, read_files(example, [codec]), [codec])
            pixels = stored.facts.pixels if stored else None
            yield from (CountedWarning(it, file.key) for it in (pixels.remarks if pixels else ()))


def _read(file: SourceFile, codec: FileCodec[Any]) -> Hashable:
    def read(opened: IO[bytes]) -> Hashable:
        codec.check_name(file.key)
        return codec.read_header(opened)

    found = read_part(file, read)
    return None if isinstance(found, BadInputError) else found  # Decoding will name the fault.
