"""Images that are blank, or much darker, brighter, softer, smaller or longer than the others."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from recordmill.formats.arrow_blobs import load
from recordmill.formats.images.fingerprints import BLANK, Fingerprints
from recordmill.reporting.findings import Finding, Increment, flagged
from recordmill.reporting.stats import Merged
from recordmill.schemas.flaws import Flag, Suspect
from recordmill.store.builds import BuildContext
from recordmill.store.layout import SUSPECTS
from recordmill.store.parts import stage_part
from recordmill.text import natural_order
from recordmill.transforms.near_duplicates.images import ImageSlice, fingerprints_in, shown_hashes

_STEPS = 64
"""Measures are counted by their logarithms, in this many steps for each doubling."""


class _Measures(NamedTuple):
    """Of several images, or what is usual for the dataset."""

    brightness: Any
    sharpness: Any
    pixels: Any
    elongation: Any
    """The longer side, as a multiple of the shorter."""

    @classmethod
    def of(cls, found: Fingerprints) -> "_Measures":
        shorter, longer = np.sort([found["width"], found["height"]], axis=0).astype(float)
        sharpness = (found["edge"] + 1.0) / np.maximum(found["contrast"], 1)
        return cls(
            np.maximum(found["brightness"], 0.1), sharpness, shorter * longer, longer / shorter
        )


# Sharpness is held against the sharper images, so that it still shows when many are blurred.
_QUANTILES = _Measures(0.5, 0.75, 0.5, 0.5)


def count_measures(images: ImageSlice) -> Iterator[Counter[Any]]:
    """Yield a histogram of each measure."""
    table = load(images.blob)
    found = fingerprints_in(table.filter(table["split"].is_valid()))
    for name, values in _Measures.of(found[found["contrast"] > BLANK])._asdict().items():
        steps, counts = np.unique(np.round(np.log2(values) * _STEPS), return_counts=True)
        yield Counter(
            {(name, step): n for step, n in zip(steps.tolist(), counts.tolist(), strict=True)}
        )


def flag_images(images: ImageSlice, context: BuildContext, stats: Merged) -> Iterator[Finding]:
    """Yield some lines of suspects.jsonl and their counts."""
    if not context.schema.as_read.images:
        return
    table = load(images.blob)
    table = table.filter(table["split"].is_valid())
    found, lines = fingerprints_in(table), list[Suspect]()
    for flag, chosen, reason in _flags(found, _usual(stats[Counter])):
        some = table.filter(chosen)
        columns = (some[name].to_pylist() for name in ("key", "split", "label"))
        rows = zip(found[chosen], shown_hashes(some, context), *columns, strict=True)
        lines += [
            Suspect(key=key, flag=flag, reason=reason(it), split=split, label=label, hash=hash_)
            for it, hash_, key, split, label in rows
        ]
        yield Increment(flagged(flag), some.num_rows)
    lines.sort(key=lambda line: natural_order(str(line.key)))
    order = natural_order(str(lines[0].key)) if lines else ""
    yield stage_part(SUSPECTS, order, msgspec.json.Encoder().encode_lines(lines), context.scratch)


def _usual(counts: Counter[Any]) -> _Measures:
    def quantile(name: str, share: float) -> float:
        steps = sorted((step, n) for (of, step), n in counts.items() if of == name) or [(0, 1)]
        totals = np.cumsum([n for _, n in steps])
        return float(2 ** (steps[totals.searchsorted(share * totals[-1], "right")][0] / _STEPS))

    return _Measures(*map(quantile, _Measures._fields, _QUANTILES))


def _flags(
    found: Fingerprints, usual: _Measures
) -> Iterator[tuple[Flag, NDArray[np.bool_], Callable[[Any], str]]]:
    """Yield each flag, the images that get it, and what says why. A flaw may hide the next."""

    def brightness(it: Any) -> str:
        return (
            f"its mean brightness is {it['brightness']} of 255, and {usual.brightness:.0f} is usual"
        )

    def size(it: Any) -> str:
        return f"it is {it['width']}x{it['height']}"

    own, blank = _Measures.of(found), found["contrast"] <= BLANK
    dark = ~blank & (own.brightness < min(usual.brightness / 3, 40)) & (found["contrast"] < 128)
    bright = ~blank & (255 - own.brightness < min((255 - usual.brightness) / 4, 35))
    tiny = own.pixels < usual.pixels / 25
    odd = np.maximum(own.elongation / usual.elongation, usual.elongation / own.elongation) > 2.5
    blurred = ~(blank | tiny) & (own.sharpness < usual.sharpness / 9)
    yield "blank", blank, lambda it: f"all of it has the brightness {it['brightness']} of 255"
    yield "dark", dark, brightness
    yield "bright", bright, brightness
    yield "blurred", blurred, lambda _: "it has no sharp edge, unlike most of the images"
    yield "tiny", tiny, lambda it: f"{size(it)}, and {usual.pixels:,.0f} pixels are usual"
    yield (
        "odd_shape",
        odd,
        lambda it: f"{size(it)}, and sides of {usual.elongation:.1f} to 1 are usual",
    )
