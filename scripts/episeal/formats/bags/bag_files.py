"""Which files make up a bag. The planner runs this, so it imports nothing heavy."""

import re
from pathlib import Path

from natsort import natsorted

from episeal.storage import files

METADATA = "metadata.yaml"
SUFFIXES = (".bag.active", ".db3.zstd", ".mcap.zstd", ".bag", ".db3", ".mcap")
SPLIT = re.compile(r"(.*)_(\d{1,6})")
# Files such as episode_0.mcap and episode_1.mcap look like the splits of one recording, and are not.
SEPARATE = re.compile(r"(episode|ep|demo|take|run|trial|traj(ectory)?)s?$", re.IGNORECASE)
OTHER_RECORDINGS = (".h5", ".hdf5", ".zip")


def stem_of(path: Path) -> str | None:
    name = path.name
    return next((name[: -len(suffix)] for suffix in SUFFIXES if name.lower().endswith(suffix)), None)


def storage_files(path: Path) -> list[Path]:
    """In their order. A crash can leave a file both compressed and not, and the one that is not is whole."""
    if path.is_file():
        return [path] if stem_of(path) is not None else []
    found = [
        one for one in path.glob("*") if stem_of(one) is not None and one.is_file() and not files.is_litter(one.name)
    ]
    return natsorted((one for one in found if one.suffix != ".zstd" or one.with_suffix("") not in found), key=stem_of)


def is_bag(path: Path) -> bool:
    """A file, a folder with metadata.yaml, or a folder with only one file or the numbered splits of one recording."""
    stored = storage_files(path)
    if not stored or path.is_file() or (path / METADATA).is_file():
        return bool(stored)
    if any(one.is_dir() or one.suffix.lower() in OTHER_RECORDINGS for one in path.glob("[!.]*")):
        return False
    stems = {match and match[1] for match in (SPLIT.fullmatch(stem_of(one) or "") for one in stored)}
    stem = stems.pop() if len(stems) == 1 else None
    return len(stored) == 1 or bool(stem and (stem == path.name or not SEPARATE.search(stem)))
