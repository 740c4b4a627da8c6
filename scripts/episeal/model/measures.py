"""The figures that describe one episode's motion and its cameras. docs/review.md defines them."""

from typing import NamedTuple


class Measures(NamedTuple):
    """An episode's measures. Each is None if the episode lacks the data for it.

    The shares of frames are those of the worst camera.
    """

    idle_share: float | None = None
    largest_jump: float | None = None
    smoothness: float | None = None
    tracking_error: float | None = None
    lag_frames: int | None = None
    frozen_share: float | None = None
    repeated_share: float | None = None
    dark_share: float | None = None
    camera_swapped: bool | None = None


# These need every frame decoded, and the last also the other records. So they are known only at the gate.
CAMERA_MEASURES = ("frozen_share", "repeated_share", "dark_share", "camera_swapped")
NEAR_DUPLICATE = "near_duplicate_of"
