"""The figures that describe one episode's motion. docs/review.md defines them."""

from typing import NamedTuple


class Measures(NamedTuple):
    """Each is None where the episode lacks what it needs."""

    idle_share: float | None = None
    largest_jump: float | None = None
    smoothness: float | None = None
    tracking_error: float | None = None
    lag_frames: int | None = None


NEAR_DUPLICATE = "near_duplicate_of"
