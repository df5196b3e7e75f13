"""An hour of recordings, beside a pool that only decodes and resamples them."""

import inputs
from measure import Bench

FLAGS = "--sample-rate", 16_000, "--channels", 1


def run(bench: Bench) -> None:
    for suffix in "wav", "flac", "mp3":
        source = inputs.clips(bench, 360, suffix)
        ways = {
            "Recordmill": bench.build("audio", source, *FLAGS),
            "A bare pool": bench.peer("bare_audio_pool.py", source),
        }
        bench.compare(f"An hour of {suffix.upper()}", ways)
