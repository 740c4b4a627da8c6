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
Cells = NDArray[np.uint8]

MOST_CELLS, FEWEST_CELLS = 64, 16  # along the longer side
CODING_BLOCK = 8  # pixels. Coding keeps the mean of such a block far better than its pixels
NOISE_LEVELS = 2
GAIN_BITS = 7
BATCH = 64  # frames share each array operation
WITH_LUMA_PLANE = ("yuv", "nv", "gray", "p0")


def _cell_side(width: int, height: int) -> int:
    longer = max(width, height)
    side = max(-(-longer // MOST_CELLS), min(CODING_BLOCK, longer // FEWEST_CELLS))
    return min(side + side % 2 or 1, width, height)


def _reduced(image: Image.Image, across: int, down: int) -> Cells:
    """Return the means of whole blocks. Those cut by the edge would be noisier."""
    box = (0, 0, image.width - image.width % across, image.height - image.height % down)
    small = image.reduce((across, down), box)
    content = (small if small.mode == "L" else small.convert("L")).tobytes()
    return np.frombuffer(content, np.uint8).reshape(small.height, small.width)


def _has_luma_plane(frame: av.VideoFrame) -> bool:
    return frame.format.name.startswith(WITH_LUMA_PLANE) and frame.format.components[0].bits <= 16


class _Reader:
    """Gives the cells of frames that are like the first."""

    def __init__(self, first: Frame) -> None:
        self._bits = 0  # of the luma plane, if there is one
        self._is_limited = False
        if isinstance(first, np.ndarray):
            self._side = _cell_side(first.shape[1], first.shape[0])
            return
        self._side = _cell_side(first.width, first.height)
        if _has_luma_plane(first):
            name = first.format.name
            self._bits = 16 if name.startswith("p0") else first.format.components[0].bits
            self._word = ">u2" if first.format.is_big_endian else "<u2"
            self._is_limited = first.color_range != ColorRange.JPEG and not name.startswith(("yuvj", "gray"))

    def read(self, frame: Frame) -> Cells:
        side = self._side
        if isinstance(frame, np.ndarray):
            # lerobot clips a 16-bit image that is not declared as depth like this.
            picture = frame if frame.dtype == np.uint8 else np.nan_to_num(frame).clip(0, 255).astype(np.uint8)
            return _reduced(Image.fromarray(picture), side, side)
        if not self._bits:
            return _reduced(as_image(frame), side, side)
        plane = frame.planes[0]
        if self._bits > 8:
            words = np.frombuffer(memoryview(plane), self._word).reshape(plane.height, -1)[:, : plane.width]
            return _reduced(Image.fromarray((words >> (self._bits - 8)).astype(np.uint8)), side, side)
        skip = 2 if side >= CODING_BLOCK and side % 2 == 0 else 1  # every second row tells as much, in half the time
        size = (plane.width, plane.height // skip)
        image = Image.frombuffer("L", size, plane, "raw", "L", plane.line_size * skip, 1)  # type: ignore[arg-type]
        return _reduced(image, side, side // skip)

    def in_full_range(self, cells: list[Cells]) -> NDArray[np.int16]:
        levels = np.array(cells, np.int16)
        if self._is_limited:
            levels -= BLACK
            levels.clip(0, LUMA_LEVELS, out=levels)
            levels += (levels * 43) >> 8  # 219 becomes 255
        return levels


def cells_of(frames: Iterable[Frame]) -> NDArray[np.int16]:
    """Return the cells of some frames of one clip, as (frames, rows, columns)."""
    listed = list(frames)
    reader = _Reader(listed[0])
    return reader.in_full_range([reader.read(frame) for frame in listed])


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
        self._reader: _Reader | None = None
        self._waiting: list[Cells] = []
        self._earlier: NDArray[np.int16] | None = None
        self._rows: list[bytes] = []
        self._count = 0
        self._sums: Any = 0
        self._squares: Any = 0

    def add(self, frame: Frame) -> None:
        self._reader = self._reader or _Reader(frame)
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
        grids = self._reader.in_full_range(self._waiting)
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
