"""Proves encoded frames against their source.

Lossy video never equals its source, and noisy frames differ a great deal. So the verdict rests on
averages over blocks, which coding hardly moves, and on whether a shifted or recoloured source would
have been the better match.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from episeal.model.codes import Code
from episeal.model.findings import BadInputError
from episeal.video.planes import OTHER_READINGS, TO_LUMA, TO_RGB, averaged, planes_of

FINE_BLOCK, COARSE_BLOCK = 2, 8
LEAST_COARSE_PSNR = 27.0
MOST_BLOCK_ERROR = 64
RIVAL_MARGIN = 0.8
ROUNDING_ERROR = 0.5  # mean square; below it, differences between rivals are noise
# Another reading of the planes has up to 14% less contrast, and that alone shrinks the error of a noisy copy.
READING_MARGIN, READING_ROUNDING_ERROR = 0.5, 2.0
READING_STEP = 8  # frames; a wrong matrix or range is the same throughout a clip
LOSSLESS_PSNR = 100.0


def _mean_square(a: NDArray[Any], b: NDArray[Any]) -> float:
    # A square fits 16 bits without sign, and a row's sum 32. Narrow types make this three times as fast.
    squares = np.subtract(a, b, dtype=np.int16).view(np.uint16)
    squares *= squares
    return float(squares.reshape(len(a), -1).sum(axis=1, dtype=np.uint32).sum(dtype=np.uint64) / squares.size)


def _psnr(mean_square: float) -> float:
    return min(LOSSLESS_PSNR, 10 * math.log10(255**2 / mean_square)) if mean_square else LOSSLESS_PSNR


def _fine_side(image: Image.Image) -> int:
    return FINE_BLOCK if max(image.size) <= 320 else COARSE_BLOCK // 2


def _require_size(frame: int, source: tuple[int, ...], copy: tuple[int, ...]) -> None:
    if source != copy:
        raise BadInputError(Code.VIDEO_DIFFERS, f"frame {frame} differs in size from its source")


class _Rivals:
    """Sums the errors of other explanations of a clip. None may be below `margin` of the clip's own error."""

    def __init__(self, margin: float, rounding: float) -> None:
        self._margin = margin
        self._rounding = rounding
        self._own = 0.0
        self._errors: dict[str, float] = defaultdict(float)

    def add(self, own: float, rivals: dict[str, float]) -> None:
        self._own += own - self._rounding
        for rival, error in rivals.items():
            self._errors[rival] += error

    def require_none_better(self) -> None:
        for rival, error in self._errors.items():
            if error < self._margin * self._own:
                raise BadInputError(Code.VIDEO_DIFFERS, f"the frames match the source better {rival}")


class _Blocks:
    """Judges a clip by the RGB means over each frame's fine blocks."""

    def __init__(self) -> None:
        self.rivals = _Rivals(RIVAL_MARGIN, ROUNDING_ERROR)
        self._before: tuple[NDArray[Any], NDArray[Any]] | None = None

    def add(self, frame: int, source: Image.Image, copy: Image.Image, side: int) -> tuple[NDArray[Any], float]:
        """Return the source's coarse blocks, and the copy's mean square error over them."""
        source_coarse = np.asarray(source.reduce(COARSE_BLOCK // side))
        copy_coarse = np.asarray(copy.reduce(COARSE_BLOCK // side))
        coarse_error = _mean_square(source_coarse, copy_coarse)
        psnr = _psnr(coarse_error)
        off = int(np.abs(np.subtract(source_coarse, copy_coarse, dtype=np.int16)).max())
        if psnr < LEAST_COARSE_PSNR or off > MOST_BLOCK_ERROR:
            message = f"frame {frame} differs from its source ({psnr:.1f} dB over blocks, worst block {off} levels off)"
            raise BadInputError(Code.VIDEO_DIFFERS, message)
        source_fine = np.asarray(source)
        copy_fine = np.asarray(copy)
        if self._before:
            source_before, copy_before = self._before
            swapped = np.frombuffer(source.tobytes("raw", "BGR"), np.uint8).reshape(source_fine.shape)
            errors = {
                "when taken as one frame late": _mean_square(source_before, copy_fine),
                "when taken as one frame early": _mean_square(source_fine, copy_before),
                "with red and blue swapped": _mean_square(swapped, copy_fine),
            }
            self.rivals.add(_mean_square(source_fine, copy_fine), errors)
        self._before = source_fine, copy_fine
        return source_coarse, coarse_error


def _errors_of_other_readings(source: NDArray[Any], yuv: Image.Image) -> dict[str, float]:
    return {
        reading: _mean_square(source, np.asarray(yuv.convert("RGB", matrix)))
        for reading, matrix in OTHER_READINGS.items()
    }


def compare_planes(sources: Iterable[NDArray[Any]], written: Iterable[av.VideoFrame]) -> float:
    """Return the worst PSNR of any frame's luma. Raise if the decoded frames do not match their RGB source."""
    worst = 0.0
    blocks = _Blocks()
    readings = _Rivals(READING_MARGIN, READING_ROUNDING_ERROR)
    for frame, (source, copy) in enumerate(zip(sources, written, strict=True)):
        _require_size(frame, source.shape, (copy.height, copy.width, 3))
        image = Image.fromarray(source)
        planes = planes_of(copy)
        worst = max(worst, _mean_square(np.asarray(image.convert("L", TO_LUMA)), np.asarray(planes[0])))
        side = _fine_side(image)
        fine = averaged(planes, side)
        source_coarse, error = blocks.add(frame, image.reduce(side), fine.convert("RGB", TO_RGB), side)
        if frame % READING_STEP == 0:
            readings.add(error, _errors_of_other_readings(source_coarse, fine.reduce(COARSE_BLOCK // side)))
    blocks.rivals.require_none_better()
    readings.require_none_better()
    return _psnr(worst)


def compare(sources: Iterable[NDArray[Any]], written: Iterable[NDArray[Any]], *, exact: bool = False) -> None:
    """Raise if images do not match their source. Unless they must be `exact`, both are RGB."""
    blocks = _Blocks()
    for frame, (source, copy) in enumerate(zip(sources, written, strict=True)):
        _require_size(frame, source.shape, copy.shape)
        if not exact:
            image = Image.fromarray(source)
            side = _fine_side(image)
            blocks.add(frame, image.reduce(side), Image.fromarray(copy).reduce(side), side)
        elif not np.array_equal(source, copy):
            raise BadInputError(Code.VIDEO_DIFFERS, f"frame {frame} is not equal to its source")
    blocks.rivals.require_none_better()
