"""Photos as the records that a build would make of them, each when it is asked for."""

from collections.abc import Iterable

from recordmill.errors import DataError
from recordmill.features.contents import stored_columns
from recordmill.formats.example_encoder import encode_examples
from recordmill.reporting.rejects import Reject
from recordmill.schemas.features import Preprocessing
from recordmill.sources.files.loading import Chunk
from recordmill.sources.images.listed import PhotoList
from recordmill.sources.images.loading import load_images
from recordmill.store.layout import Place
from recordmill.store.writer import Batch
from recordmill.text import printable


class PhotoReader:
    """One split of a source of images."""

    def __init__(self, photos: PhotoList, steps: Preprocessing, where: str) -> None:
        self._photos, self._steps, self.where = photos, steps, where

    def __len__(self) -> int:
        return len(self._photos.inputs)

    def records(self, positions: Iterable[int]) -> list[bytes]:
        """Return these records. Raises DataError if a photo has gone bad since it was listed."""
        photos, records = self._photos, []
        chunk = Chunk(Place("", 0, 1, 0), [photos.inputs[position] for position in positions])
        for result in load_images(chunk, self._steps):
            if isinstance(result, Reject):
                raise DataError(
                    f"{self.where}: {printable(result.key)} changed after the photos were listed, "
                    f"and {result.reason}. Call load again."
                )
            if isinstance(result, Batch):
                columns = stored_columns(result.renamed(photos.rename).columns, photos.schema)
                records += encode_examples(columns).to_pylist()
        return records
