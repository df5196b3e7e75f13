"""The sizes of the source images, as dots on logarithmic axes."""

import math
from collections import Counter
from typing import NamedTuple

from recordmill.schemas.profile import Size, Sizes

_MOST_DOTS = 2000


class Dot(NamedTuple):
    """The images of about one size. Places run from 0 to 1."""

    x: float
    y: float
    weight: float
    size: Size
    examples: int


class Plot(NamedTuple):
    """All that is shown of the sizes."""

    dots: list[Dot]
    ticks: list[tuple[int, float]]
    stored: Dot | None
    sides: dict[str, tuple[int, int, int]]
    """For width and height: the least, the median and the most."""
    shorter: dict[str, int]
    """For each, how many images have less than is stored."""


def plot_sizes(sizes: Sizes, stored: Size | None) -> Plot:
    """Lay out the sizes of at least one image."""
    rough = Counter({_parsed(size): count for size, count in sizes.rough.items()})
    sides = [side for size in [*rough, *filter(None, [stored])] for side in size]
    low, high = math.floor(math.log2(min(sides)) - 0.2), math.ceil(math.log2(max(sides)) + 0.2)
    largest = max(rough.values())

    def place(side: int) -> float:
        return (math.log2(side) - low) / (high - low)

    def dot(size: Size, count: int) -> Dot:
        return Dot(place(size[0]), place(size[1]), math.sqrt(count / largest), size, count)

    powers = range(max(low, 0), high + 1, 1 + (high - low) // 8)
    by_side = {"width": sizes.widths, "height": sizes.heights}
    return Plot(
        dots=[dot(*each) for each in rough.most_common(_MOST_DOTS)],
        ticks=[(2**power, place(2**power)) for power in powers],
        stored=stored and dot(stored, 0),
        sides={name: (min(each), _median(each), max(each)) for name, each in by_side.items()},
        shorter={
            name: sum(count for side, count in each.items() if side < target)
            for (name, each), target in zip(by_side.items(), stored or (), strict=False)
        },
    )


def _parsed(size: str) -> Size:
    width, height = size.split("x")
    return int(width), int(height)


def _median(counts: dict[int, int]) -> int:
    left = sum(counts.values()) / 2
    return next(side for side in sorted(counts) if (left := left - counts[side]) <= 0)
