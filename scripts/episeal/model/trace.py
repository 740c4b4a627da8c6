"""What decoding a whole clip leaves behind. It depends on the clip's pictures and on `TRACE_VERSION` alone."""

import struct
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from episeal.model.record import TRACE_VERSION

FRAME = np.dtype([("brightness", "u1"), ("change", "u1"), ("drift", "u1"), ("motion", "<u2")])
DRIFT_FRAMES = 8
MOTION_UNIT = 256  # to a level
VIEW_SIDE = 12
HEADER = struct.Struct("<HH")  # the version, and the length of the view


@dataclass(frozen=True)
class Trace:
    """Five bytes for each frame, and a signature of the view.

    The numbers are about cells, which are the mean luma of small squares, in levels from 0 (black) to 255 (white).
    `view` has two maps of `VIEW_SIDE` squared bytes: the clip's mean picture, and how much each place varies.
    """

    frames: bytes
    view: bytes

    def __len__(self) -> int:
        return len(self.frames) // FRAME.itemsize

    def _column(self, name: str) -> NDArray[np.int64]:
        return np.frombuffer(self.frames, FRAME)[name].astype(np.int64)

    @property
    def brightness(self) -> NDArray[np.int64]:
        """The level that only a hundredth of each frame's cells exceed."""
        return self._column("brightness")

    @property
    def change(self) -> NDArray[np.int64]:
        """The largest change of a cell since the frame before. It is 0 for the first frame."""
        return self._column("change")

    @property
    def drift(self) -> NDArray[np.int64]:
        """The largest change of a cell since `DRIFT_FRAMES` before, or else since the first frame."""
        return self._column("drift")

    @property
    def motion(self) -> NDArray[np.float64]:
        """The mean change of the cells since the frame before, without noise and changes of exposure."""
        return self._column("motion") / MOTION_UNIT

    def to_bytes(self) -> bytes:
        return HEADER.pack(TRACE_VERSION, len(self.view)) + self.view + self.frames

    @classmethod
    def from_bytes(cls, stored: bytes) -> "Trace | None":
        """Return None for a trace of another version, whose clip must be decoded again."""
        version, view_length = HEADER.unpack_from(stored)
        if version != TRACE_VERSION:
            return None
        end_of_view = HEADER.size + view_length
        return cls(frames=stored[end_of_view:], view=stored[HEADER.size : end_of_view])
