"""The figures that describe one episode's motion. docs/review.md defines them."""

from typing import NamedTuple


class Measures(NamedTuple):
    """An episode's motion measures. Each is None if the episode lacks the data for it."""

    idle_share: float | None = None
    largest_jump: float | None = None
    smoothness: float | None = None
    tracking_error: float | None = None
    lag_frames: int | None = None


NEAR_DUPLICATE = "near_duplicate_of"
