"""CIFAR-10's binary batches, beside the pipeline that one would write from Beam's docs."""

import inputs
from measure import Bench


def run(bench: Bench) -> None:
    cifar = inputs.crops(bench, 50_000) / "cifar"
    ways = {"Recordmill": bench.build("arrays", cifar, "--layout", "cifar10")}
    for mode in "multi_threading", "multi_processing":
        ways[f"Plain Beam, {mode}"] = bench.peer("stock_beam_cifar.py", cifar, bench.output, mode)
    bench.compare("50,000 images of 32x32", ways)
