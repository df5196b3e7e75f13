"""16 frames of each video, beside a pool with the same library, and the usual OpenCV loop."""

import inputs
from measure import Bench

FLAGS = "--size", 112, "--frames", 16


def run(bench: Bench) -> None:
    for title, settings in {
        "40 videos of 320x240 and 6 s": (40,),
        "800 of them": (800,),
        "40 of 1280x720 and 10 s": (40, "1280x720", 250),
    }.items():
        source = inputs.videos(bench, *settings)
        ways = {
            "Recordmill": bench.build("video", source, *FLAGS),
            "A bare pool": bench.peer("bare_video_pool.py", source),
            "An OpenCV loop": bench.peer("run_opencv.py", source, bench.output, 1, group="rivals"),
            "That loop in a pool": bench.peer(
                "run_opencv.py", source, bench.output, 0, group="rivals"
            ),
        }
        bench.compare(title, ways)
    lengths = {f"{it} minutes": inputs.videos(bench, 1, "320x240", it * 1500) for it in (2, 20)}
    for flags in FLAGS, (*FLAGS, "--clip", 2, "--val-ratio", 0):
        ways = {name: bench.build("video", it, *flags) for name, it in lengths.items()}
        bench.compare(f"One file, with {' '.join(map(str, flags))}", ways)
