"""Text that is a whole file."""

from collections.abc import Sequence
from typing import Any

from recordmill.errors import BadInputError
from recordmill.features.files import FileCodec, StoredFile
from recordmill.features.text import TextCodec
from recordmill.formats.encodings import decode_text
from recordmill.schemas.features import Document
from recordmill.schemas.manifest import FileFacts

_SUFFIXES = "txt text md markdown rst tex eml htm html xml"
_GUESSED = "Files that are not UTF-8, and were read as {} (--file-encoding names another encoding)"


class DocumentCodec(TextCodec, FileCodec[Any]):
    """It is stored as UTF-8, with lines that end in \\n, however the file was saved."""

    feature: Document
    suffixes = frozenset(_SUFFIXES.split())
    max_bytes = 2**26

    def prepare(self, data: bytes) -> StoredFile:
        asked = self.feature.preprocessing
        text, encoding = decode_text(data, asked)
        warnings = () if asked or encoding.startswith("utf") else (_GUESSED.format(encoding),)
        return StoredFile(self.prepare_value(text).data, FileFacts(warnings=warnings))

    def prepare_value(self, value: Any) -> StoredFile:
        if not isinstance(value, str):
            raise BadInputError(f"found {type(value).__name__}, expected a text or a pathlib.Path")
        if "\0" in value or not value.strip():
            raise BadInputError("it is not text" if value.strip() else "the file is empty")
        text = value.replace("\r\n", "\n").replace("\r", "\n")
        return StoredFile(text.encode(errors="replace"), FileFacts())

    def sample(self, file: StoredFile) -> bytes:
        return file.data

    def fingerprints(self, samples: list[Any]) -> Sequence[bytes | None]:
        import pyarrow as pa

        from recordmill.formats.minhash import signatures

        return list(signatures(pa.array(samples, pa.large_string())).to_pylist())
