"""What a video file's header says of its frames."""

from typing import Any, NamedTuple

from pydantic import BaseModel


class Rotation(NamedTuple):
    """What a player does to each decoded frame, in this order. Together they give every quarter turn and mirror."""

    transposes: bool = False
    flips_rows: bool = False
    flips_columns: bool = False


class Stream(BaseModel, frozen=True):
    codec: str
    pix_fmt: str
    width: int
    height: int
    rate: str
    has_audio: bool
    rotation: Rotation = Rotation()

    @property
    def is_rotated(self) -> bool:
        return any(self.rotation)

    @property
    def shown_size(self) -> tuple[int, int]:
        """Height and width, once the rotation is applied."""
        return (self.width, self.height) if self.rotation.transposes else (self.height, self.width)

    def as_info(self, fps: float, *, depth: bool) -> dict[str, Any]:
        """Describe the stream in the form of a LeRobot camera's `info`."""
        return {
            "video.height": self.height,
            "video.width": self.width,
            "video.codec": self.codec,
            "video.pix_fmt": self.pix_fmt,
            "video.fps": fps,
            "video.channels": 1 if depth else 3,
            "has_audio": self.has_audio,
            "is_depth_map": depth,
        }
