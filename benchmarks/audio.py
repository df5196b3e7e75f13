"""Speed of audio builds, beside a pool that only decodes and resamples. See docs/benchmarks.md."""

import argparse
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import soundfile
import soxr
from measure import parsed, report, side_by_side

PEER = Path(__file__).parent / "peers" / "bare_audio_pool.py"
RATE, SECONDS = 44_100, 10
FORMATS = ("wav", "flac", "ogg", "mp3")


def make_source(recordings: Path, folder: Path, format_: str, hours: float) -> None:
    """Write distinct stereo clips of about ten seconds, joined from short recordings."""
    sounds = [soundfile.read(file, dtype="float32") for file in sorted(recordings.rglob("*.wav"))]
    speech = 0.9 * np.concatenate([soxr.resample(samples, rate, RATE) for samples, rate in sounds])
    random = np.random.default_rng(0)

    def write(number: int, length: int, starts: np.ndarray) -> None:
        (path := folder / f"{'ab'[number % 2]}/{number}.{format_}").parent.mkdir(exist_ok=True)
        clip = np.column_stack([speech[start : start + length] for start in starts])
        soundfile.write(path, clip, RATE)

    count = round(hours * 3600 / SECONDS)
    lengths = RATE * SECONDS + random.integers(-RATE, RATE, count)
    starts = random.integers(len(speech) - lengths.max(), size=(count, 2))
    folder.mkdir()
    with ThreadPoolExecutor() as pool:
        list(pool.map(write, range(count), lengths, starts))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path, help="a folder of short mono WAV files")
    parser.add_argument("--hours", type=float, nargs="+", default=[1, 5])
    parser.add_argument("--formats", nargs="+", default=FORMATS, choices=FORMATS)
    with parsed(parser) as arguments:
        for hours in arguments.hours:
            for format_ in arguments.formats:
                source, output = arguments.work / f"{format_}-{hours:g}", arguments.work / "output"
                if not source.exists():
                    make_source(arguments.recordings, source, format_, hours)
                build = [sys.executable, "-m", "recordmill", "audio", source, output]
                commands = {
                    "recordmill": [*build, "--sample-rate", 16_000, "--channels", 1],
                    "bare pool": [sys.executable, PEER, source],
                }
                print(f"{hours:g} h of {format_}")
                ours, pool = side_by_side(commands, output, arguments.repeats).values()
                report("times the time of the pool", ours.seconds / pool.seconds, at_most=1.5)


if __name__ == "__main__":
    main()
