"""What images and videos share: the statistics of their pixels, and their fingerprints."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from recordmill.features.base import MediaCodec
from recordmill.features.files import FileCodec, StoredFile
from recordmill.formats.images.fingerprints import Thumbnail, fingerprint_bytes, thumbnail_of
from recordmill.schemas.features import Frames, Image
from recordmill.schemas.schema import Statistics

if TYPE_CHECKING:
    import pyarrow as pa

    from recordmill.features.contents import Columns

P = TypeVar("P", Image, Frames)


class PixelCodec(MediaCodec[P], FileCodec[P]):
    """Its statistics come from a column NAME/moments, so that no file is decoded for them."""

    def sample(self, file: StoredFile) -> Thumbnail | None:
        pixels = file.facts.pixels
        return (
            None
            if file.decoded is None or not pixels
            else thumbnail_of(file.decoded, *pixels.original)
        )

    def fingerprints(self, samples: list[Any]) -> Sequence[bytes]:
        return fingerprint_bytes(samples)

    def file_columns(self, name: str, files: Sequence[StoredFile | None]) -> dict[str, pa.Array]:
        import pyarrow as pa

        found = [file.facts.pixels if file else None for file in files]
        shapes = [it and (it.height, it.width, self.feature.shape[-1]) for it in found]
        wide = pa.float64() if self.feature.dtype == "float32" else pa.int64()
        return {
            **super().file_columns(name, files),
            f"{name}/shape": pa.array(shapes, pa.list_(pa.int64())),
            f"{name}/moments": pa.array([it and it.moments for it in found], pa.list_(wide)),
        }

    def count(self, name: str, columns: Columns, is_label: bool) -> dict[Any, int]:
        if f"{name}/moments" not in columns:
            return {}
        moments = columns[f"{name}/moments"].flatten().to_numpy()
        # As Python's integers, since the squares of 16 bits soon add up to more than 64.
        totals = moments.reshape(-1, 1 + 2 * self.feature.shape[-1]).sum(0, object).tolist()
        return {(name, number): total for number, total in enumerate(totals)}

    def statistics_from_counts(self, name: str, train: Mapping[Any, int]) -> Statistics | None:
        if not (pixels := train.get((name, 0))):
            return None
        channels = self.feature.shape[-1]
        totals = [train.get((name, 1 + n), 0) for n in range(2 * channels)]
        pairs = list(zip(totals[:channels], totals[channels:], strict=True))
        means = [total / pixels for total, _ in pairs]
        stds = [math.sqrt(max(sq * pixels - t * t, 0)) / pixels for t, sq in pairs]
        if self.feature.dtype == "float32":  # The last digits depend on the order of adding.
            means, stds = ([float(f"{it:.7g}") for it in each] for each in (means, stds))
        return Statistics(count=int(pixels), channel_means=tuple(means), channel_stds=tuple(stds))

    def describe_statistics(self, found: Statistics) -> list[str]:
        channels = ("mean", found.channel_means), ("std", found.channel_stds)
        return [f"{name} {', '.join(f'{v:.1f}' for v in each)}" for name, each in channels if each]
