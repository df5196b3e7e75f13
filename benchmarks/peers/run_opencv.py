"""Saves 16 frames of each video as JPEGs, with OpenCV. Arguments: source, output, processes."""

import functools
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cv2


def convert(path, output):
    video, files = cv2.VideoCapture(str(path)), []
    count = int(video.get(cv2.CAP_PROP_FRAME_COUNT))
    wanted = {int((n + 0.5) * count / 16) for n in range(16)}
    for number in range(count):
        _, frame = video.read()
        if number in wanted:
            small = cv2.resize(frame, (112, 112), interpolation=cv2.INTER_AREA)
            files.append(cv2.imencode(".jpg", small)[1].tobytes())
    (output / path.name).write_bytes(b"".join(files))


if __name__ == "__main__":
    source, output = map(Path, sys.argv[1:3])
    output.mkdir()
    with ProcessPoolExecutor(int(sys.argv[3]) or None) as pool:
        list(pool.map(functools.partial(convert, output=output), source.rglob("*.mp4")))
