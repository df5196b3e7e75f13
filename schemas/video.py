"""The settings of a folder of videos."""

import dataclasses
from typing import Annotated, Any, ClassVar

import msgspec

from recordmill.errors import UsageError
from recordmill.schemas.features import Feature, Frames, Resize, Sampling
from recordmill.schemas.flags import VIDEO, flag
from recordmill.schemas.labels import LabelledFiles
from recordmill.schemas.pixels import PixelSettings
from recordmill.schemas.settings import Positive, refuse

MAX_FRAMES = 4096
"""In one example."""


@dataclasses.dataclass(frozen=True)
class Video(LabelledFiles):
    """Video files, and how to label, sample and resize them. See docs/reference/video.md.

    Args:
        path: A folder, a file, an archive or a glob, on disk or in a bucket.
        split_tables: A table for each of some splits, such as `{"test": "test.csv"}`. The split
            then has the files that its table lists.
    """

    kind: ClassVar[str] = "video"
    unit: ClassVar[str] = "videos"
    feature: ClassVar[str] = "video"
    nouns: ClassVar[str] = "video|vid|clip|movie"

    _: dataclasses.KW_ONLY
    size: Positive | str | None = flag(
        VIDEO,
        "WxH",
        "Resize to WIDTHxHEIGHT, or to a square of one number. By default frames keep their sizes.",
    )
    resize: Resize = flag(
        VIDEO,
        "NAME",
        "How a frame of another shape is fitted to the size. stretch by default.",
        default="stretch",
    )
    frames: Annotated[int, msgspec.Meta(ge=1, le=MAX_FRAMES)] | None = flag(
        VIDEO, "N", "How many frames an example has, spread evenly over its time. 16 by default."
    )
    fps: Annotated[float, msgspec.Meta(gt=0, le=1000)] | None = flag(
        VIDEO, "RATE", "Take this many frames a second, in place of --frames."
    )
    clip: Annotated[float, msgspec.Meta(ge=0.01, le=86_400)] | None = flag(
        VIDEO, "SECONDS", "Cut each file into examples of this length. They stay in one split."
    )
    quality: Annotated[int, msgspec.Meta(ge=1, le=100)] = flag(
        VIDEO, "N", "JPEG quality from 1 to 100. 95 by default.", default=95
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.frames and self.fps:
            raise UsageError(
                "--frames and --fps each decide how many frames there are. For examples of "
                f"{self.frames} frames at that rate, pass --fps {self.fps:g} --clip "
                f"{self.frames / self.fps:g}."
            )
        if (self.sampling.count or 0) > MAX_FRAMES:
            refuse("clip", self.clip, f"at most {MAX_FRAMES:,} frames at that --fps")

    @property
    def sampling(self) -> Sampling:
        """What is done to each file."""
        given = PixelSettings(
            size=self.size, resize=self.resize, quality=self.quality, encoding="jpeg"
        )
        frames = None if self.fps else self.frames or 16
        return Sampling(pixels=given.preprocessing, frames=frames, fps=self.fps, clip=self.clip)

    @property
    def file_features(self) -> dict[str, Feature]:
        steps = self.sampling
        shape: Any = steps.count, *steps.pixels.shape
        return {"": Frames(shape=shape, preprocessing=steps)}
