"""Speed, memory, fidelity and size of image builds, beside their peers. See docs/benchmarks.md."""

import argparse
import subprocess
import sys
from pathlib import Path

import numpy as np
from fidelity import psnr_of_each
from measure import parsed, report, run, side_by_side
from photos import link_some, make_photos

from recordmill.pipelines.launcher import ALLOCATOR

PEERS = Path(__file__).parent / "peers"
PYTHON = sys.executable


class Bench:
    def __init__(self, source: Path, work: Path, count: int, repeats: int) -> None:
        self.source, self.work, self.count, self.repeats = source, work, count, repeats
        self.photos = make_photos(source, work / f"photos-{count}", count)
        self.output = work / "output"

    def raw(self) -> None:
        stock = [PYTHON, PEERS / "stock_beam.py", self.photos, self.output]
        ours, threads, processes = self._compare(
            {
                "recordmill, raw": self._build(self.photos, "--encoding", "raw"),
                "stock Beam, threads": [*stock, "multi_threading"],
                "stock Beam, processes": [*stock, "multi_processing"],
            }
        )
        best = min(threads.seconds, processes.seconds)
        report("times as fast as the faster stock Beam", best / ours.seconds, at_least=3)

    def jpeg(self) -> None:
        peer = [self._img2dataset(), PEERS / "run_img2dataset.py", self.photos, self.output]
        pool = [PYTHON, PEERS / "bare_pool.py", self.photos]
        ours, theirs, bare, tuned = self._compare(
            {
                "recordmill, JPEG": self._build(self.photos),
                "img2dataset": peer,
                "a bare pool": pool,
                "the pool, tuned": ["env", *map("=".join, ALLOCATOR.items()), *pool],
            }
        )
        report("times as fast as img2dataset", theirs.seconds / ours.seconds, at_least=2)
        report("times the time of a bare pool", ours.seconds / bare.seconds, at_most=1.5)
        report(
            "times its time with our allocator settings", ours.seconds / tuned.seconds, at_most=1.5
        )

    def scaling(self) -> None:
        tenth = self._some(self.count // 10)
        for encoding in "auto", "raw":
            small, large = self._compare(
                {
                    f"{encoding}, a tenth": self._build(tenth, "--encoding", encoding),
                    f"{encoding}, all": self._build(self.photos, "--encoding", encoding),
                }
            )
            report("times the time", large.seconds / small.seconds, at_most=11)
            report("times the memory", large.megabytes / small.megabytes, at_most=1.3)
            report("MB in all processes", large.megabytes, at_most=600)

    def startup(self) -> None:
        dataset = self.work / "small"
        subprocess.run([*map(str, self._build(self._some(200), to=dataset))], capture_output=True)
        ours, beam, help_, info = self._compare(
            {
                "recordmill, 200 photos": self._build(self._some(200)),
                "import apache_beam": [PYTHON, "-c", "import apache_beam"],
                "recordmill --help": [PYTHON, "-m", "recordmill", "--help"],
                "recordmill info": [PYTHON, "-m", "recordmill", "info", dataset],
            },
            repeats=3 * self.repeats,
        )
        report("s longer than importing Beam", ours.seconds - beam.seconds, at_most=0.6)
        report("s for --help or info", max(help_.seconds, info.seconds), at_most=1)

    def size(self) -> None:
        written = run(self._build(self.source, "--labels", "none"), self.output).output_bytes
        source = sum(file.stat().st_size for file in self.source.rglob("*") if file.is_file())
        report("of the size of the source", written / source, at_most=0.5)

    def fidelity(self, *more: Path) -> None:
        for photos in self.photos, *more:
            psnr = psnr_of_each(photos, 208)
            print(f"  {photos.name}: {len(psnr):,} photos, median {np.median(psnr):.1f} dB")
            report("dB for the worst photo", psnr.min(), at_least=45)

    def _compare(self, commands, repeats=None):
        return side_by_side(commands, self.output, repeats or self.repeats).values()

    def _build(self, photos: Path, *flags: str, to: Path | None = None) -> list[object]:
        command = [PYTHON, "-m", "recordmill", "images", photos, to or self.output]
        return [*command, "--size", "208x208", "--max-rejects", "0", *flags]

    def _some(self, count: int) -> Path:
        return link_some(self.photos, self.work / f"some-{count}-of-{self.count}", count)

    def _img2dataset(self) -> Path:
        python = self.work / "img2dataset" / "bin" / "python"
        if not python.exists():
            uv = [PYTHON, "-m", "uv", "--quiet"]
            subprocess.run([*uv, "venv", "--python", PYTHON, python.parents[1]], check=True)
            install = ["pip", "install", "--compile-bytecode", "--python", python]
            subprocess.run([*uv, *install, "img2dataset==1.47.0"], check=True)
        return python


def main() -> None:
    parts = ["raw", "jpeg", "scaling", "startup", "size", "fidelity"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of JPEG photos")
    parser.add_argument("--large", type=Path, nargs="*", default=[], help="more, for fidelity")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--count", type=int, default=12_000)
    with parsed(parser) as arguments:
        work = arguments.work
        bench = Bench(arguments.photos, work, arguments.count, arguments.repeats)
        print(f"{arguments.count:,} photos to 208x208")
        for part in arguments.only:
            print(part, flush=True)
            getattr(bench, part)(*(arguments.large if part == "fidelity" else ()))


if __name__ == "__main__":
    main()
