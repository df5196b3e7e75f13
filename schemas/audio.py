"""The settings for resampling recordings, and those of a folder of them."""

import dataclasses
from typing import Annotated, ClassVar, Literal

import msgspec

from recordmill.errors import UsageError
from recordmill.schemas.features import Feature, Resampling, Waveform
from recordmill.schemas.flags import SOUND, flag
from recordmill.schemas.labels import LabelledFiles
from recordmill.schemas.settings import SourceSettings

MAX_STORED_SAMPLES = 2**29
"""Over all channels, which as 16 bits is 1 GiB."""
Channels = Annotated[int, msgspec.Meta(ge=1, le=64)]


@dataclasses.dataclass(frozen=True, kw_only=True)
class SoundSettings(SourceSettings):
    """`sample_rate` is in Hz, and `duration` in seconds."""

    sample_rate: Annotated[int, msgspec.Meta(ge=100, le=768_000)] | None = flag(
        SOUND, "HZ", "Resample to this rate. Without it, all recordings must have the same rate."
    )
    duration: Annotated[float, msgspec.Meta(gt=0, le=86_400)] | None = flag(
        SOUND, "SECONDS", "Cut each recording to this length, or pad it with silence."
    )
    long_clips: Literal["cut", "drop"] | None = flag(
        SOUND,
        "NAME",
        "Cut recordings that are longer than --duration, or leave them out. By default they are "
        "cut, unless they have transcripts.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.long_clips and not self.duration:
            raise UsageError("--long-clips needs --duration SECONDS.")

    def _waveform(self, channels: int | None) -> Waveform:
        steps = Resampling(
            sample_rate=self.sample_rate,
            channels=channels,
            duration=self.duration,
            drop_long=self.long_clips == "drop" or msgspec.UNSET,
        )
        return Waveform.made_by(steps)


@dataclasses.dataclass(frozen=True)
class Audio(SoundSettings, LabelledFiles):
    """Audio files, and how to label and resample them. See docs/reference/audio.md.

    Args:
        path: A folder, a file, an archive or a glob, on disk or in a bucket.
        split_tables: A table for each of some splits, such as `{"test": "test.csv"}`. The split
            then has the files that its table lists.
    """

    kind: ClassVar[str] = "audio"
    unit: ClassVar[str] = "recordings"
    feature: ClassVar[str] = "audio"
    nouns: ClassVar[str] = "audio|wav|clip|recording|utterance"

    _: dataclasses.KW_ONLY
    channels: Channels | None = flag(
        SOUND,
        "N",
        "1 for mono or 2 for stereo. Without it, all recordings must have the same number of "
        "channels.",
    )

    @property
    def file_features(self) -> dict[str, Feature]:
        return {"": self._waveform(self.channels)}
