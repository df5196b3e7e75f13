"""Decodes each video with av on all cores, and scales 16 of its frames. It writes nothing."""

import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import av
from av.video.reformatter import VideoReformatter


def decode(path):
    with av.open(path) as file:
        stream, scaler = file.streams.video[0], VideoReformatter()
        stream.codec_context.thread_count = 1
        wanted = {int((n + 0.5) * stream.frames / 16) for n in range(16)}
        for number, frame in enumerate(file.decode(stream)):
            if number in wanted:
                scaler.reformat(frame, 112, 112, "rgb24", interpolation="BICUBIC").to_ndarray()


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        list(pool.map(decode, Path(sys.argv[1]).rglob("*.mp4"), chunksize=4))
