"""What a kind of feature must also do if its values are made of users' files."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import IO, TYPE_CHECKING, Any

import msgspec
from numpy.typing import NDArray

from recordmill.errors import BadInputError
from recordmill.features.base import F, FeatureCodec
from recordmill.schemas.manifest import FileFacts
from recordmill.schemas.source_file import MAX_FILE_BYTES

if TYPE_CHECKING:
    import pyarrow as pa


class StoredFile(msgspec.Struct, frozen=True, gc=False):
    """The bytes that a record holds for one file, and what decoding that showed."""

    data: bytes
    facts: FileFacts
    decoded: NDArray[Any] | None = None
    """An image's own pixels, if its file has just been decoded. They may be large."""


class FileCodec(FeatureCodec[F]):
    """Stores a file's bytes as they are. A subclass decodes them."""

    suffixes: frozenset[str] = frozenset()
    """The usual extensions of its files, in lower case."""
    max_bytes = MAX_FILE_BYTES
    needs_headers = False
    """Whether the feature depends on its files, whose headers must then be read beforehand."""

    def check_name(self, name: str) -> None:
        """Raise BadInputError if a file of this name would be misread."""

    def check_names_nobody(self, data: bytes) -> None:
        """Raise BadInputError if a file may name a person, whose examples must stay together."""

    def prepare(self, data: bytes) -> StoredFile:
        """Return what to store for a file's bytes. Raises BadInputError."""
        return StoredFile(data, FileFacts())

    def count_segments(self, file: IO[bytes]) -> int:
        """Return how many clips or frames of a file are examples. Raises BadInputError."""
        return 1

    def prepare_segment(self, file: IO[bytes], segment: int, identity: Hashable) -> StoredFile:
        """Like `prepare`, for one clip or frame. Those of one file share an `identity`."""
        raise NotImplementedError

    def sample(self, file: StoredFile) -> Any:
        """Return the little that a fingerprint is made of, if files of this kind have one."""
        return None

    def fingerprints(self, samples: list[Any]) -> Sequence[bytes | None]:
        """Return what near-duplicates are found by. A batch is quicker than each alone."""
        raise NotImplementedError

    def prepare_value(self, value: Any) -> StoredFile:
        """Like `prepare`, for what a program hands to a Preprocessor in place of a file."""
        raise BadInputError(f"found {type(value).__name__}, expected a path or a file's bytes")

    def file_columns(self, name: str, files: Sequence[StoredFile | None]) -> dict[str, pa.Array]:
        """Return the column of some files, and any others that go with it."""
        import pyarrow as pa

        from recordmill.formats.byte_rows import bytes_column

        column = bytes_column([file.data if file else b"" for file in files])
        if all(files):
            return {name: column}
        return {
            name: column.take(
                pa.array([row if file else None for row, file in enumerate(files)], pa.int64())
            )
        }

    def read_header(self, file: IO[bytes]) -> Hashable:
        """Return what the feature needs to know of a file. A damaged one gives None, or raises."""
        return None

    def may_matter(self, name: str, first: Any) -> bool:
        """Whether a file's header is worth reading, once another file has shown the `first`."""
        return True

    def header(self) -> Hashable:
        """Return a header that stands for the files that the feature was made of."""
        return None

    def with_headers(self, found: Mapping[Any, str]) -> F:
        """Return the feature for files with these headers, each beside a name. Raises DataError."""
        return self.feature

    def is_outdated(self, facts: FileFacts) -> bool:
        """Whether the decoder before its last mending may have stored this file wrongly."""
        return False
