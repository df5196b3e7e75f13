"""Which stored files came from a decoder that has been mended since, and must be decoded again."""

from collections.abc import Callable

from recordmill.features.kinds import file_codec
from recordmill.schemas.manifest import SourceRecord
from recordmill.store.codes import codes_of
from recordmill.store.versions import Version

DECODERS = "decoders:2"
"""The code of a version whose files are all stored as today's decoders would store them.

After mending a decoder, raise the number, and let its codec's `is_outdated` name the files.
"""
DECODED_AGAIN = "Files that an earlier release may have stored wrongly were decoded again."


def outdated_test(version: Version) -> Callable[[SourceRecord], bool]:
    """Return a test of whether today's decoders may make something else of one of its files."""
    if DECODERS in codes_of(version.manifest):
        return lambda source: False
    codecs = {name: file_codec(feature) for name, feature in version.schema.files.items()}

    def is_outdated(source: SourceRecord) -> bool:
        facts = source.facts(next(iter(codecs), "")).values()
        files = zip(codecs.values(), facts, strict=False)
        return any(it and codec.is_outdated(it) for codec, it in files)

    return is_outdated
