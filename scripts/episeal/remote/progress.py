"""Prints progress during a long transfer."""

import time
from collections.abc import Iterable

from episeal.runtime.progress import SECONDS_BETWEEN_LINES
from episeal.runtime.terminal import warn


def follow(transfers: Iterable[object], total: int, what: str) -> None:
    """Run the transfers to their end. Progress goes to the terminal, since the launcher has no log of its own."""
    last_line = time.monotonic()
    for done, _ in enumerate(transfers, 1):
        if time.monotonic() - last_line >= SECONDS_BETWEEN_LINES:
            warn(f"{what}: {done:,} of {total:,} files")
            last_line = time.monotonic()
