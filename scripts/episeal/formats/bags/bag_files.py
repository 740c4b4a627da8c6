"""Which files make up a bag. The planner runs this, so it imports nothing heavy."""

import re
from pathlib import Path
from typing import NamedTuple

from natsort import natsorted

from episeal.storage import files

METADATA, EPISODE_INFO = "metadata.yaml", "episode_info.json"
SUFFIXES = (".bag.active", ".db3.zstd", ".mcap.zstd", ".bag", ".db3", ".mcap")
# The names of splits: from newer ROS 2, from ROS 1 without `-O`, and from any other recorder.
SPLITS = (
    re.compile(r"(?P<number>\d{1,6})_(?P<series>.*)(?P<date>\d{4}_\d\d_\d\d-\d\d_\d\d_\d\d)"),
    re.compile(r"(?P<series>.*)(?P<date>\d{4}(-\d\d){5})_(?P<number>\d{1,6})"),
    re.compile(r"(?P<series>.*)(?P<date>)(?<!_\d\d-\d\d_\d\d)_(?P<number>\d{1,6})"),
)
# Files such as episode_0.mcap and episode_1.mcap look like the splits of one recording, and are not.
SEPARATE = re.compile(r"(episode|ep|demo|take|run|trial|traj(ectory)?)s?$", re.IGNORECASE)
OTHER_RECORDINGS = (".h5", ".hdf5", ".zip")


class Split(NamedTuple):
    """What a file's name says of its place. `date` is empty unless the recorder gave each split its own."""

    series: str
    date: str
    number: int


def stem_of(path: Path) -> str | None:
    name = path.name
    return next((name[: -len(suffix)] for suffix in SUFFIXES if name.lower().endswith(suffix)), None)


def split_of(path: Path) -> Split | None:
    match = next(filter(None, (form.fullmatch(stem_of(path) or "") for form in SPLITS)), None)
    return Split(match["series"], match["date"], int(match["number"])) if match else None


def splits_of(paths: list[Path]) -> list[Split]:
    """Returns each file's split, or nothing unless all are of one series."""
    splits = list(filter(None, map(split_of, paths)))
    return splits if len(splits) == len(paths) and len({split.series for split in splits}) == 1 else []


def storage_files(path: Path) -> list[Path]:
    """Returns a bag's files in order. If a crash left both a compressed and a plain copy, the plain one is complete."""
    if path.is_file():
        return [path] if stem_of(path) is not None else []
    found = [
        one for one in path.glob("*") if stem_of(one) is not None and one.is_file() and not files.is_litter(one.name)
    ]
    found = natsorted((one for one in found if one.suffix != ".zstd" or one.with_suffix("") not in found), key=stem_of)
    if not (splits := splits_of(found)):
        return found
    # Dates are in local time, which can step back. They count only where the folder holds several recordings.
    is_one = len({split.number for split in splits}) == len(splits)
    places = [("" if is_one else split.date, split.number) for split in splits]
    return [path for _, path in sorted(zip(places, found, strict=True))]


def is_bag(path: Path) -> bool:
    """Returns whether a path is one bag.

    That is a file, a folder with metadata.yaml, or a folder with only one file or one series of numbered splits.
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
    if len(stored) == 1 or not (splits := splits_of(stored)):
        return len(stored) == 1
    first = splits[0]
    if first.series == path.name:
        return True
    if first.date:
        return any(split.number for split in splits)
    return bool(first.series) and first.number == 0 and not SEPARATE.search(first.series)
