"""The form of the fingerprint of a source's episode: a checksum and its number of frames."""

import re

DIGITS = 16
SOURCE_FINGERPRINT = re.compile(rf"[0-9a-f]{{{DIGITS}}}-\d{{1,9}}")


def with_frame_count(checksum: str, frames: int) -> str:
    """Return a fingerprint such as `3f2a9c81d0e47b65-120`. No spreadsheet takes that for a number."""
    return f"{checksum[:DIGITS]}-{frames}"


def checksum_in(fingerprint: str) -> str:
    """Return a fingerprint without its number of frames, which in a bag depends on the recipe."""
    return fingerprint.partition("-")[0]
