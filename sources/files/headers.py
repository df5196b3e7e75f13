"""Reading files' headers before any is decoded, for a feature that depends on them."""

import contextlib
import functools
import io
from collections.abc import Hashable, Iterator
from typing import Any

from recordmill.errors import BadInputError
from recordmill.features.files import FileCodec
from recordmill.features.kinds import file_codec
from recordmill.planning.context import BuildContext
from recordmill.planning.file_table import FileTable, to_inputs
from recordmill.planning.results import Stats
from recordmill.schemas.inputs import Input
from recordmill.sources.files.loading import read_input
from recordmill.storage.base import UNREADABLE
from recordmill.storage.files import open_file
from recordmill.store.downloads import local_path
from recordmill.store.parts import for_each_file


class Headers(Stats):
    """By feature, each header that was found and the first file that has it."""

    found: dict[str, dict[Any, str]] = {}

    def update(self, other: "Headers") -> None:
        for name, headers in other.found.items():
            mine = self.found.setdefault(name, {})
            mine.update({header: min(it, mine.get(header, it)) for header, it in headers.items()})


def read_headers(files: FileTable, context: BuildContext) -> Iterator[Headers]:
    """Yield the headers of some inputs. A file whose record is reused is as the dataset was."""
    for number, (name, feature) in enumerate(context.plan.schema.files.items()):
        if not (codec := file_codec(feature)).needs_headers:
            continue
        found = {}
        inputs = [(it.seat, (it.files or [it])[number]) for it in to_inputs(files) if it.split]
        for file in [file for seat, file in inputs if seat and file][:1]:
            before = list(context.version.schema.files.values())[number]
            found[file_codec(before).header()] = file.key
        new = [file for seat, file in inputs if file and not seat]
        headers = for_each_file(functools.partial(_read, codec=codec), new)
        for header, file in zip(headers, new, strict=True):
            if header is not None:
                found[header] = min(file.key, found.get(header, file.key))
        yield Headers({name: found})


def _read(file: Input, codec: FileCodec[Any]) -> Hashable:
    with contextlib.suppress(BadInputError, *UNREADABLE):  # Decoding will name the fault.
        if file.start is not None:
            return codec.read_header(io.BytesIO(read_input(file, codec)))
        with open_file(local_path(file)) as opened:
            return codec.read_header(opened)
    return None
