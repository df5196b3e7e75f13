"""Audio files as a source."""

from recordmill.formats.audio import is_audio
from recordmill.schemas.audio import Audio
from recordmill.sources.files.labelled import LabelledReader


class AudioReader(LabelledReader[Audio]):
    """Without `--sample-rate` and `--channels`, it reads each new file's header as it plans."""

    def is_own(self, path: str) -> bool:
        return is_audio(path)
