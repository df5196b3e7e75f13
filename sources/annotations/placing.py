"""Moving annotations as their image's pixels were moved: turned, cropped, scaled and padded."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recordmill.errors import BadInputError
from recordmill.formats.images.orientation import TURNS, turned_size
from recordmill.formats.images.outlines import Runs, decode_rle, fill_polygons, fill_runs
from recordmill.formats.images.patches import Patch, png_of_patches
from recordmill.formats.images.resizing import Axis, resize_axes
from recordmill.schemas.features import Preprocessing
from recordmill.schemas.manifest import Pixels
from recordmill.sources.annotations.model import (
    Annotation,
    Box,
    Object,
    Point,
    box_around,
    is_dropped,
)
from recordmill.sources.annotations.repairs import Repair

_ROUNDING = 2e-5
"""A box may reach out by this share of its image unnoticed: YOLO's numbers have six digits."""
_SAME_SHAPE = 0.01
_WELL_OUTSIDE = 1.02
_FAR_OUTSIDE = 0.1
_FARTHEST = 10


class Frame(NamedTuple):
    """The picture that some coordinates or pixels are of, which the photo is, or is a turn of."""

    width: float
    height: float
    orientation: int = 1
    repairs: tuple[Repair, ...] = ()
    is_doubtful: bool = False
    """Whether the annotation may as well be of the photo before it is turned."""

    def upright(self, x: Any, y: Any) -> tuple[Any, Any]:
        """Return a point, or arrays of them, as fractions of the upright photo."""
        x, y = x / self.width, y / self.height
        if self.orientation == 1:
            return x, y
        swap, mirror, flip = TURNS[self.orientation]
        x, y = (y, x) if swap else (x, y)
        return 1 - x if mirror else x, 1 - y if flip else y


class PlacedObject(NamedTuple):
    """An object that is stored."""

    source: Object
    box: Box
    """ymin, xmin, ymax and xmax, as fractions of the stored image."""
    keypoints: dict[str, Point]
    """y, x and visibility, likewise."""


class Placer:
    """Places annotations on one stored image."""

    def __init__(self, photo: Pixels, steps: Preprocessing, drawn_on: str | None = None) -> None:
        self._photo, self._max_pixels, self._drawn_on = photo, steps.max_pixels, drawn_on
        self._usual_turn = photo.orientation if drawn_on == "stored" else 1
        self.across, self.down = resize_axes(photo.original, steps)
        self._x, self._y = map(_Fractions.of, (self.across, self.down), photo.original)

    def frame_of(self, found: Annotation) -> Frame:
        """Return what an annotation's coordinates are of. Raises BadInputError if not the photo.

        Some tools declare a rotated photo's stored size, and yet draw on it upright. So that size
        decides nothing, but boxes that fit only one way do.
        """
        photo, is_open = self._photo, bool(found.objects) and not self._drawn_on
        width, height = found.size or turned_size(photo.original, self._usual_turn)
        frame = self.frame_of_pixels(width, height, f"{found.origin.key} is for an image")
        if frame.orientation == 1:
            is_sideways = turned_size(photo.original, photo.orientation) != photo.original
            frame = frame._replace(
                is_doubtful=is_open and is_sideways and _fits_only(found, height, width)
            )
        elif not _fits_only(found, width, height):
            repairs = tuple(it for it in frame.repairs if it != Repair.TURNED)
            if _fits_only(found, height, width):
                frame = Frame(height, width, 1, repairs)
            elif self._drawn_on != "stored":
                frame = Frame(height, width, 1, repairs, is_doubtful=is_open)
        if found.in_fractions:
            turned = () if frame.orientation == 1 else (Repair.TURNED,)
            return frame._replace(width=1, height=1, repairs=turned)
        return frame

    def frame_of_pixels(self, width: float, height: float, what: str) -> Frame:
        """Return the frame of a mask, which has the photo's shape before or after turning."""
        upright, orientation = self._photo.original, self._photo.orientation
        for turn_by in dict.fromkeys((self._usual_turn, 1, orientation)):
            across, down = turned_size(upright, turn_by)
            # Either side may have been rounded to whole pixels.
            slack = max(_SAME_SHAPE, 1 / min(width, height), 1 / min(across, down))
            if abs(width * down / (height * across) - 1) <= slack:
                repairs = [Repair.RESCALED] if (width, height) != (across, down) else []
                repairs += [Repair.TURNED] if turn_by != 1 else []
                return Frame(width, height, turn_by, tuple(repairs))
        raise BadInputError(
            f"{what} of {width:g}x{height:g}, which is another shape than the photo's "
            f"{upright[0]}x{upright[1]}"
        )

    def place(self, found: Object, frame: Frame) -> tuple[PlacedObject | None, list[Repair]]:
        """Return an object as it is stored, unless it is dropped, and what was done to it."""
        if is_dropped(found):
            return None, [found.repair if found.repair and found.repair.drops else Repair.NO_AREA]
        left, top, right, bottom = found.box
        repairs = [*frame.repairs, found.repair] if found.repair else list(frame.repairs)
        if left > right or top > bottom:
            repairs.append(Repair.CORNERS)
        (x1, y1), (x2, y2) = frame.upright(left, top), frame.upright(right, bottom)
        x1, x2 = (x1, x2) if x1 < x2 else (x2, x1)
        y1, y2 = (y1, y2) if y1 < y2 else (y2, y1)
        if x1 >= 1 or y1 >= 1 or x2 <= 0 or y2 <= 0:
            return None, [Repair.WHOLLY_OUTSIDE]
        if x1 < -_ROUNDING or y1 < -_ROUNDING or x2 > 1 + _ROUNDING or y2 > 1 + _ROUNDING:
            repairs.append(Repair.OUTSIDE)
        (x1, x2, cut_across), (y1, y2, cut_down) = self._x.span(x1, x2), self._y.span(y1, y2)
        if x2 - x1 < 1e-6 or y2 - y1 < 1e-6:  # float32 could not tell its edges apart.
            return None, [Repair.CROPPED_AWAY if cut_across or cut_down else Repair.NO_AREA]
        if cut_across or cut_down:
            repairs.append(Repair.CUT)
        points = self._keypoints(found.keypoints, frame, repairs) if found.keypoints else {}
        return PlacedObject(found, (y1, x1, y2, x2), points), repairs

    def nearest_box(self, found: Object, frame: Frame) -> list[float]:
        """Return where to point at an object, even if it lies outside the stored image."""
        corners = np.nan_to_num(np.array(found.box, float)).reshape(2, 2).T
        xs, ys = np.sort(np.clip(frame.upright(*corners), 0, 1)).tolist()
        (x1, x2, _), (y1, y2, _) = self._x.span(*xs), self._y.span(*ys)
        return [round(min(max(it, 0), 1), 4) for it in (y1, x1, y2, x2)]

    def draw(self, found: Object, frame: Frame) -> bytes:
        """Return an object's mask as a PNG. Raises BadInputError."""
        across, down, what = self.across, self.down, "its RLE is for an image"
        patches = [self._resampled(decode_rle(it, self._max_pixels), what) for it in found.rles]
        if polygons := [self._polygon(each, frame) for each in found.polygons if len(each) >= 6]:
            _, pixels, top, left = fill_polygons(polygons, down.size, across.size)
            patches.append(self._padded(pixels, top, left))
        return png_of_patches(patches, down.stored, across.stored)

    def from_runs(self, runs: Runs) -> NDArray[np.int32]:
        """Return the mask of runs, which do not say how large their photo is."""
        return fill_runs(runs, *turned_size(self._photo.original, self._usual_turn))

    def resample(self, values: NDArray[Any], padding: int, what: str) -> NDArray[Any]:
        """Return a mask of the photo as one of the stored image, by the nearest pixel."""
        patch = self._resampled(Patch(values.shape, values), what)
        stored = np.full(patch.shape, padding, values.dtype)
        patch.within(stored)[:] = patch.pixels
        return stored

    def _resampled(self, patch: Patch, what: str) -> Patch:
        frame = self.frame_of_pixels(*patch.shape[::-1], what)
        shape, pixels, *corner = patch.turned(frame.orientation)
        for n, axis in enumerate((self.down, self.across)):
            nearest = _nearest(axis, shape[n], self._photo.original[1 - n]) - corner[n]
            corner[n], stop = nearest.searchsorted((0, pixels.shape[n])).tolist()
            pixels = pixels.take(nearest[corner[n] : stop], n)
        return self._padded(pixels, *corner)

    def _padded(self, pixels: NDArray[Any], top: int, left: int) -> Patch:
        """Return a part of the stored image, given where it is if there were no padding."""
        down, across = self.down, self.across
        return Patch((down.stored, across.stored), pixels, top + down.offset, left + across.offset)

    def _polygon(self, flat: Sequence[float], frame: Frame) -> NDArray[np.float64]:
        """Return a polygon in the pixels of the stored image less its padding."""
        points = np.array(frame.upright(np.array(flat[::2]), np.array(flat[1::2]))).T
        if np.abs(points).max() > _FARTHEST:  # pycocotools would walk every pixel of the way.
            raise BadInputError(f"a polygon reaches over {_FARTHEST} times as far as its image")
        axes = self.across, self.down
        points = (points * self._photo.original - [it.start for it in axes]) * [
            it.scale for it in axes
        ]
        return np.asarray(points.round(8))

    def _keypoints(
        self, points: dict[str, Point], frame: Frame, repairs: list[Repair]
    ) -> dict[str, Point]:
        given = {
            name: (*frame.upright(x, y), min(seen, 2))
            for name, (x, y, seen) in points.items()
            if seen > 0
        }
        kept = {
            name: (self._y.stored(y), self._x.stored(x), seen)
            for name, (x, y, seen) in given.items()
            if self._x.keeps(x) and self._y.keeps(y)
        }
        repairs += [Repair.KEYPOINT_OUTSIDE] if len(kept) < len(given) else []
        return kept


class _Fractions(NamedTuple):
    """Along one axis, from fractions of the photo to those of the stored image."""

    scale: float
    shift: float
    first: float
    last: float
    """The ends of the part of the photo that is kept."""

    @classmethod
    def of(cls, axis: Axis, side: int) -> "_Fractions":
        first, last = axis.start / side, (axis.start + axis.kept) / side
        return cls(side * axis.scale / axis.stored, axis.shift / axis.stored, first, last)

    def keeps(self, at: float) -> bool:
        return self.first - _ROUNDING <= at <= self.last + _ROUNDING

    def stored(self, at: float) -> float:
        at = self.first if at < self.first else self.last if at > self.last else at
        at = at * self.scale + self.shift
        return 0.0 if at < 0 else 1.0 if at > 1 else at

    def span(self, low: float, high: float) -> tuple[float, float, bool]:
        """Return the stored ends of a span, and whether the crop cuts it."""
        scale, shift, first, last = self
        if first + _ROUNDING < low and high < last - _ROUNDING:  # As nearly all are.
            return low * scale + shift, high * scale + shift, False
        is_cut = not (self.keeps(max(low, 0)) and self.keeps(min(high, 1)))
        return self.stored(low), self.stored(high), is_cut


def is_misfit(found: Object, frame: Frame, repairs: Sequence[Repair]) -> bool:
    """Whether a repaired box is as wrong as one whose numbers mean something else."""
    if Repair.OUTSIDE in repairs and Repair.CORNERS not in repairs:
        left, top, right, bottom = found.box
        spans = (
            (left / frame.width, right / frame.width),
            (top / frame.height, bottom / frame.height),
        )
        return any(low < -_FAR_OUTSIDE or high > 1 + _FAR_OUTSIDE for low, high in spans)
    return Repair.CORNERS in repairs or Repair.WHOLLY_OUTSIDE in repairs


def _fits_only(found: Annotation, width: float, height: float) -> bool:
    """Whether an annotation fits an image of this size, and not one turned on its side."""
    if any(rle.size == (height, width) for each in found.objects for rle in each.rles):
        return True
    _, _, right, bottom = box_around(each.box for each in found.objects)
    fits, fits_turned = (
        max(right / a, bottom / b) <= _WELL_OUTSIDE for a, b in ((width, height), (height, width))
    )
    return fits and not fits_turned


def _nearest(axis: Axis, pixels: int, side: int) -> NDArray[np.intp]:
    """Return which of a mask's pixels is under the middle of each stored one."""
    middles = axis.start + (np.arange(axis.size) + 0.5) / axis.scale
    return np.minimum((middles * (pixels / side)).astype(np.intp), pixels - 1)
