"""Makes a clip's trace from its decoded frames. It uses integers alone, so every processor gives the same bytes."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import av
import numpy as np
from av.video.reformatter import ColorRange
from numpy.typing import NDArray
from PIL import Image

from episeal.model.trace import DRIFT_FRAMES, FRAME, MOTION_UNIT, VIEW_SIDE, Trace
from episeal.video.decode import as_image
from episeal.video.planes import BLACK, LUMA_LEVELS

Frame = av.VideoFrame | NDArray[Any]
AnyFrame = TypeVar("AnyFrame", bound=Frame)
Cells = NDArray[Any]

MOST_CELLS, FEWEST_CELLS = 64, 16  # along the longer side
CODING_BLOCK = 8  # pixels. Coding keeps the mean of such a block far better than its pixels
NOISE_LEVELS = 2
GAIN_BITS = 7
BATCH = 32  # frames share each array operation
WITH_LUMA_PLANE = ("yuv", "nv", "gray", "p0")


def _cell_side(width: int, height: int) -> int:
    longer = max(width, height)
    side = max(-(-longer // MOST_CELLS), min(CODING_BLOCK, longer // FEWEST_CELLS))
    return min(side + side % 2 or 1, width, height)


def _has_luma_plane(frame: av.VideoFrame) -> bool:
    return frame.format.name.startswith(WITH_LUMA_PLANE) and frame.format.components[0].bits <= 16


class _ImageReader:
    """Reads cells from arrays, and from the rare video without a plane of luma."""

    def read(self, frame: Frame) -> Cells:
        if isinstance(frame, av.VideoFrame):
            image = as_image(frame)
        else:
            # lerobot clips a 16-bit image that is not declared as depth like this.
            image = Image.fromarray(frame if frame.dtype == np.uint8 else frame.clip(0, 255).astype(np.uint8))
        side = _cell_side(*image.size)
        whole_cells = (0, 0, image.width - image.width % side, image.height - image.height % side)
        return np.asarray(image.reduce(side, whole_cells).convert("L"))

    def levels(self, cells: list[Cells]) -> NDArray[np.int16]:
        return np.array(cells, np.int16)


class _PlaneReader:
    """Sums cells straight from the luma plane, of frames that are like the first."""

    def __init__(self, first: av.VideoFrame) -> None:
        name = first.format.name
        bits = 16 if name.startswith("p0") else max(first.format.components[0].bits, 8)
        self._word = np.dtype("u1" if bits == 8 else ">u2" if first.format.is_big_endian else "<u2")
        self._is_limited = first.color_range != ColorRange.JPEG and not name.startswith(("yuvj", "gray"))
        self._side = _cell_side(first.width, first.height)
        self._skip = 2 if self._side >= CODING_BLOCK else 1  # every second row tells as much, in half the time
        self._divisor = (self._side // self._skip * self._side) << (bits - 8)
        self._sum_type = np.uint16 if self._divisor < 256 else np.uint32

    def read(self, frame: Frame) -> Cells:
        assert isinstance(frame, av.VideoFrame)
        plane, side = frame.planes[0], self._side
        rows, columns = plane.height // side, plane.width // side
        pixels: NDArray[Any] = np.ndarray(
            shape=(rows, side // self._skip, columns * side),
            dtype=self._word,
            buffer=memoryview(plane),
            strides=(side * plane.line_size, self._skip * plane.line_size, self._word.itemsize),
        )
        strips = np.add.reduce(pixels, axis=1, dtype=self._sum_type)
        return np.einsum("ijk->ij", strips.reshape(rows, columns, side))  # type: ignore[no-any-return]

    def levels(self, cells: list[Cells]) -> NDArray[np.int16]:
        levels: NDArray[np.int16] = ((np.array(cells) + self._divisor // 2) // self._divisor).astype(np.int16)
        if self._is_limited:
            levels -= BLACK
            levels.clip(0, LUMA_LEVELS, out=levels)
            levels += (levels * 43) >> 8  # 219 becomes 255
        return levels


def _reader_for(first: Frame) -> _ImageReader | _PlaneReader:
    return _PlaneReader(first) if isinstance(first, av.VideoFrame) and _has_luma_plane(first) else _ImageReader()


def cells_of(frames: Iterable[Frame]) -> NDArray[np.int16]:
    """Return the cells of some frames of one clip, as (frames, rows, columns)."""
    listed = list(frames)
    reader = _reader_for(listed[0])
    return reader.levels([reader.read(frame) for frame in listed])


def _motion(before: NDArray[np.int16], steps: NDArray[np.int16]) -> NDArray[np.int64]:
    """Take a common gain out of each step, since exposure flickers without any motion."""
    totals = before.sum(axis=1, dtype=np.int32).astype(np.int64) + 1
    gains = ((steps.sum(axis=1, dtype=np.int32).astype(np.int64) << GAIN_BITS) + totals // 2) // totals
    gains = gains.clip(-127, 127).astype(np.int16)
    moved = np.abs(steps - ((before * gains[:, None]) >> GAIN_BITS)) if gains.any() else np.abs(steps)
    moved -= NOISE_LEVELS
    moved *= moved > 0
    return np.asarray(moved.sum(axis=1, dtype=np.int32).astype(np.int64) * MOTION_UNIT // steps.shape[1])


def _as_map(levels: NDArray[np.int64]) -> bytes:
    image = Image.fromarray(levels.clip(0, 255).astype(np.uint8))
    return image.resize((VIEW_SIDE, VIEW_SIDE), Image.Resampling.BOX).tobytes()


class Tracer:
    """Takes a colour camera's frames in order: decoded video frames, or RGB or grey arrays. It keeps none of them."""

    def __init__(self) -> None:
        self._reader: _ImageReader | _PlaneReader | None = None
        self._waiting: list[Cells] = []
        self._earlier: NDArray[np.int16] | None = None
        self._rows: list[bytes] = []
        self._count = 0
        self._sums: Any = 0
        self._squares: Any = 0

    def add(self, frame: Frame) -> None:
        self._reader = self._reader or _reader_for(frame)
        self._waiting.append(self._reader.read(frame))
        if len(self._waiting) == BATCH:
            self._measure()

    def passing(self, frames: Iterable[AnyFrame]) -> Iterator[AnyFrame]:
        """Add each frame on its way to another reader."""
        for frame in frames:
            self.add(frame)
            yield frame

    def finish(self) -> Trace:
        """Return the trace of at least one frame."""
        if self._waiting:
            self._measure()
        mean = self._sums // self._count
        variance = (self._squares * self._count - self._sums**2) // self._count**2
        deviation = np.searchsorted(np.arange(1, 128) ** 2, variance, side="right")
        return Trace(frames=b"".join(self._rows), view=_as_map(mean) + _as_map(2 * deviation))

    def _measure(self) -> None:
        assert self._reader
        grids = self._reader.levels(self._waiting)
        self._waiting = []
        seen = grids[::4].astype(np.int32)  # enough for the view
        self._count += len(seen)
        self._sums += seen.sum(axis=0, dtype=np.int64)
        self._squares += (seen * seen).sum(axis=0, dtype=np.int64)

        cells = grids.reshape(len(grids), -1)
        earlier = cells[:1].repeat(DRIFT_FRAMES, axis=0) if self._earlier is None else self._earlier
        joined = np.concatenate([earlier, cells])
        self._earlier = joined[-DRIFT_FRAMES:]
        before = joined[DRIFT_FRAMES - 1 : -1]
        steps = cells - before
        rank = cells.shape[1] - 1 - cells.shape[1] // 100
        rows = np.empty(len(cells), FRAME)
        rows["brightness"] = np.partition(cells, rank, axis=1)[:, rank]
        rows["change"] = np.abs(steps).max(axis=1)
        rows["drift"] = np.abs(cells - joined[:-DRIFT_FRAMES]).max(axis=1)
        rows["motion"] = _motion(before, steps).clip(0, np.iinfo(np.uint16).max)
        self._rows.append(rows.tobytes())
