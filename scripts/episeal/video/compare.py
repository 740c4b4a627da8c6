"""Proves encoded frames against their source.

Lossy video never equals its source, and noisy frames differ a great deal. So the verdict rests on
averages over blocks, which coding hardly moves, and on whether a shifted or recoloured source would
have been the better match.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from episeal.model.codes import Code
from episeal.model.findings import BadInputError

FINE_BLOCK, COARSE_BLOCK = 2, 8
LEAST_COARSE_PSNR = 27.0
MOST_BLOCK_ERROR = 64
RIVAL_MARGIN = 0.8
ROUNDING_ERROR = 0.5  # mean square; below it, differences between rivals are noise
LOSSLESS_PSNR = 100.0


def _mean_square(a: NDArray[Any], b: NDArray[Any]) -> float:
    # A square fits 16 bits without sign, and a row's sum 32. Narrow types make this three times as fast.
    squares = np.subtract(a, b, dtype=np.int16).view(np.uint16)
    squares *= squares
    return float(squares.reshape(len(a), -1).sum(axis=1, dtype=np.uint32).sum(dtype=np.uint64) / squares.size)


def _psnr(mean_square: float) -> float:
    return min(LOSSLESS_PSNR, 10 * math.log10(255**2 / mean_square)) if mean_square else LOSSLESS_PSNR


def _blocks(picture: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    side = FINE_BLOCK if max(picture.shape) <= 320 else COARSE_BLOCK // 2
    # Pillow takes grey bytes without a copy, so rows are averaged as those first.
    rows = np.asarray(Image.fromarray(picture.reshape(len(picture), -1)).reduce((1, side)))
    fine = Image.fromarray(rows.reshape(len(rows), -1, 3)).reduce((side, 1))
    return np.asarray(fine), np.asarray(fine.reduce(COARSE_BLOCK // side))


def compare(sources: Iterable[NDArray[Any]], written: Iterable[NDArray[Any]], *, exact: bool = False) -> float:
    """Return the worst PSNR of any frame. Raise if the written frames do not match the source."""
    worst, own = 0.0, 0.0
    rivals = dict.fromkeys(
        ("when taken as one frame late", "when taken as one frame early", "with red and blue swapped"), 0.0
    )
    before = None
    for frame, (source, copy) in enumerate(zip(sources, written, strict=True)):
        if source.shape != copy.shape:
            raise BadInputError(Code.VIDEO_DIFFERS, f"frame {frame} differs in size from its source")
        if exact:
            if not np.array_equal(source, copy):
                raise BadInputError(Code.VIDEO_DIFFERS, f"frame {frame} is not equal to its source")
            continue
        worst = max(worst, _mean_square(source, copy))
        (source_fine, source_coarse), (copy_fine, copy_coarse) = _blocks(source), _blocks(copy)
        psnr = _psnr(_mean_square(source_coarse, copy_coarse))
        off = int(np.abs(np.subtract(source_coarse, copy_coarse, dtype=np.int16)).max())
        if psnr < LEAST_COARSE_PSNR or off > MOST_BLOCK_ERROR:
            message = f"frame {frame} differs from its source ({psnr:.1f} dB over blocks, worst block {off} levels off)"
            raise BadInputError(Code.VIDEO_DIFFERS, message)
        if before:
            own += _mean_square(source_fine, copy_fine) - ROUNDING_ERROR
            rivals["when taken as one frame late"] += _mean_square(before[0], copy_fine)
            rivals["when taken as one frame early"] += _mean_square(source_fine, before[1])
            rivals["with red and blue swapped"] += _mean_square(source_fine[..., ::-1], copy_fine)
        before = source_fine, copy_fine
    for rival, error in rivals.items():
        if error < RIVAL_MARGIN * own:
            raise BadInputError(Code.VIDEO_DIFFERS, f"the frames match the source better {rival}")
    return _psnr(worst)
