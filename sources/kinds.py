"""The reader of each kind of source."""

import pkgutil
from typing import TYPE_CHECKING, Any, cast

from recordmill.schemas.arrays import Arrays, Examples, Records
from recordmill.schemas.audio import Audio
from recordmill.schemas.custom import Source
from recordmill.schemas.images import Images
from recordmill.schemas.settings import SourceSettings
from recordmill.schemas.tables import Table
from recordmill.schemas.texts import Texts
from recordmill.schemas.video import Video
from recordmill.sources.base import SourceReader
from recordmill.store.builds import BuildContext

if TYPE_CHECKING:
    from recordmill.sources.files.reader import FileReader
    from recordmill.sources.rows import RowReader

_READERS: dict[type, str] = {
    Images: "images.reader:ImageReader",
    Audio: "audio:AudioReader",
    Video: "video:VideoReader",
    Texts: "texts:TextReader",
    Table: "tables.reader:TableReader",
    Arrays: "arrays.reader:ArrayReader",
    Records: "records:RecordReader",
    Source: "custom:CustomReader",
    Examples: "examples.reader:MemoryReader",
}


def reader_module(source: SourceSettings) -> str:
    """Return the name of the module that reads a source."""
    return _reader_name(source).partition(":")[0]


def reader_for(context: BuildContext) -> SourceReader[Any]:
    """Return the reader of a build's source. It is imported now, so a job loads no other's."""
    reader: SourceReader[Any] = pkgutil.resolve_name(_reader_name(context.recipe.source))(context)
    return reader


def row_reader(context: BuildContext) -> "RowReader[Any]":
    """Return the reader of a source that has many examples in a file."""
    return cast("RowReader[Any]", reader_for(context))


def file_reader(context: BuildContext) -> "FileReader[Any]":
    """Return the reader of a source whose examples have files of their own."""
    return cast("FileReader[Any]", reader_for(context))


def _reader_name(source: SourceSettings) -> str:
    name = next(name for kind, name in _READERS.items() if isinstance(source, kind))
    if isinstance(source, Table) and source.file_types:
        name = "files.rows:FileRowReader"
    if isinstance(source, Images) and source.is_annotated:
        name = "annotations.reader:AnnotatedReader"
    return f"recordmill.sources.{name}"
