"""Files that a recipe names and a release keeps a copy of: a `transform` function's, and a URDF."""

import re
from pathlib import Path

from episeal.model.limits import Limit


def read_named_file(name: str, limit: Limit, how_to_shrink: str) -> bytes:
    """Raises ValueError with the cause."""
    path = Path(name).expanduser()
    try:
        if not path.is_file():
            raise ValueError(f"there is no file {name}. Its path starts at the working directory, like a source's.")
        if path.stat().st_size > limit.value:
            raise ValueError(f"{name} has over {limit.value:,} bytes. {how_to_shrink}")
        return path.read_bytes()
    except OSError as error:
        raise ValueError(f"{name} cannot be read: {error.strerror}") from error


def name_in_release(file: str, sha256: str, suffix: str) -> str:
    stem = re.sub(r"[^A-Za-z0-9_-]", "_", Path(file).stem)
    return f"provenance/transforms/{stem:.100}-{sha256:.12}{suffix}"
