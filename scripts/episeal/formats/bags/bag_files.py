"""Which files make up a bag. The planner runs this, so it imports nothing heavy."""

import re
from pathlib import Path

from natsort import natsorted

from episeal.storage import files

METADATA, EPISODE_INFO = "metadata.yaml", "episode_info.json"
SUFFIXES = (".bag.active", ".db3.zstd", ".mcap.zstd", ".bag", ".db3", ".mcap")
SPLIT = re.compile(r"(.*)_(\d{1,6})")
# Files such as episode_0.mcap and episode_1.mcap look like the splits of one recording, and are not.
SEPARATE = re.compile(r"(episode|ep|demo|take|run|trial|traj(ectory)?)s?$", re.IGNORECASE)
OTHER_RECORDINGS = (".h5", ".hdf5", ".zip")


def stem_of(path: Path) -> str | None:
    name = path.name
    return next((name[: -len(suffix)] for suffix in SUFFIXES if name.lower().endswith(suffix)), None)


def storage_files(path: Path) -> list[Path]:
    """Returns a bag's files in order. If a crash left both a compressed and a plain copy, the plain one is complete."""
    if path.is_file():
        return [path] if stem_of(path) is not None else []
    found = [
        one for one in path.glob("*") if stem_of(one) is not None and one.is_file() and not files.is_litter(one.name)
    ]
    return natsorted((one for one in found if one.suffix != ".zstd" or one.with_suffix("") not in found), key=stem_of)


def is_bag(path: Path) -> bool:
    """Returns whether a path is one bag.

    That is a file, a folder with metadata.yaml, or a folder with only one file or one recording's numbered splits.
    """
    stored = storage_files(path)
    if (
        not stored
        or path.is_file()
        or (path / METADATA).is_file()
        or (len(stored) == 1 and (path / EPISODE_INFO).is_file())
    ):
        return bool(stored)
    if any(one.is_dir() or one.suffix.lower() in OTHER_RECORDINGS for one in path.glob("[!.]*")):
        return False
    stems = {match and match[1] for match in (SPLIT.fullmatch(stem_of(one) or "") for one in stored)}
    stem = stems.pop() if len(stems) == 1 else None
    starts_at_zero = stem_of(stored[0]) == f"{stem}_0"  # as the splits of both ROS 1 and ROS 2 do
    return len(stored) == 1 or bool(stem and (stem == path.name or (starts_at_zero and not SEPARATE.search(stem))))
