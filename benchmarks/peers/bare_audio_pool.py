"""The limit: decode every stereo recording on all cores, mix and resample it, and write nothing.

It uses Recordmill's libraries, with the settings of `--sample-rate 16000 --channels 1`.

    python bare_audio_pool.py RECORDINGS
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import soundfile
import soxr


def prepare(path):
    samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
    mono = (samples[:, 0] + samples[:, 1]) / 2
    return len(soxr.resample(mono, rate, 16_000))


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        print(sum(pool.map(prepare, Path(sys.argv[1]).glob("*/*"), chunksize=16)))
