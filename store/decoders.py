"""Which stored files came from a decoder that has been mended since, and must be decoded again."""

import msgspec

from recordmill.features.kinds import file_codec
from recordmill.schemas.manifest import ExampleFacts
from recordmill.store.codes import codes_of
from recordmill.store.versions import Version

DECODERS = "decoders:2"
"""The code of a version whose files are all stored as today's decoders would store them.

After mending a decoder, raise the number, and let its codec's `is_outdated` name the files.
"""
DECODED_AGAIN = "Files that an earlier release may have stored wrongly were decoded again."


def outdated(version: Version, facts: list[bytes | None]) -> list[bool]:
    """Tell which of a version's examples today's decoders may make something else of."""
    if DECODERS in codes_of(version.manifest):
        return [False] * len(facts)
    codecs = list(map(file_codec, version.schema.as_read.files.values()))

    def is_outdated(data: bytes) -> bool:
        files = zip(codecs, msgspec.json.decode(data, type=ExampleFacts).files, strict=False)
        return any(it and codec.is_outdated(it) for codec, it in files)

    return [bool(each and is_outdated(each)) for each in facts]
