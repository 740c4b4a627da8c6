"""An RLDS folder and its shards, from dataset_info.json. The planner runs this, so it imports nothing heavy."""

import itertools
import math
import re
from pathlib import Path
from typing import Any, NamedTuple

from episeal.model import limits
from episeal.model.codes import Code
from episeal.model.findings import BadInputError
from episeal.model.record import PART_EPISODES
from episeal.storage import files

INFO, FEATURES = "dataset_info.json", "features.json"
FILE_FORMAT, TEMPLATE = "tfrecord", "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"
VERSION = re.compile(r"\d+\.\d+\.\d+")
PART_BYTES = 2**30  # about five minutes of encoding on one core
NAME_BYTES = 255
MOST_EPISODES = limits.RLDS_EPISODES.value
# Each stated episode that is absent becomes a finding, so a large number must be plausible for the shards' size.
MOST_UNBACKED_EPISODES, SMALLEST_EPISODE_BYTES = 10**6, 100


class Shard(NamedTuple):
    """One TFRecord file. Episodes are numbered across all shards, in the order of dataset_info.json."""

    file: str
    split: str
    episodes: range


def is_dataset(path: Path) -> bool:
    return (path / INFO).is_file() and (path / FEATURES).is_file()


def stated_episodes(path: Path) -> int:
    return sum(len(shard.episodes) for shard in read_shards(path))


def shard_name(template: str, dataset: str, split: str, index: int, count: int) -> str:
    digits = max(5, len(str(count)))
    values = {
        "DATASET": dataset,
        "SPLIT": split,
        "FILEFORMAT": FILE_FORMAT,
        "SHARD_INDEX": f"{index:0{digits}}",
        "NUM_SHARDS": f"{count:0{digits}}",
        "SHARD_X_OF_Y": f"{index:0{digits}}-of-{count:0{digits}}",
    }
    name = re.sub(r"\{(\w+)\}", lambda match: values.get(match[1], match[0]), template)
    if name.startswith("/") or ".." in name.split("/"):
        remedy = f"Move the shards into the dataset's folder, and correct {INFO}."
        raise BadInputError(Code.SOURCE_OUTSIDE, f"the shard {name[:200]!r} is outside the folder", INFO, remedy)
    if not name.isprintable() or "{" in name or not 0 < len(name.encode()) <= NAME_BYTES:
        raise _invalid(f"`filepathTemplate` gives {name[:200]!r}, which is not a valid shard name")
    return name


def _invalid(cause: str) -> BadInputError:
    return BadInputError(Code.FILE_UNREADABLE, cause, INFO, "Correct the file, or restore it from its original.")


def _stated_shards(info: Any) -> list[Shard]:
    if (stored_as := info.get("fileFormat", FILE_FORMAT)) != FILE_FORMAT:
        remedy = "Prepare the dataset with `--file_format=tfrecord`."
        raise BadInputError(Code.SOURCE_FORMAT, f"the shards are {stored_as!r}, not TFRecord files", INFO, remedy)
    shards, first = [], 0
    for split in info["splits"]:
        if not isinstance(lengths := split.get("shardLengths", []), list):
            raise TypeError
        for index, length in enumerate(map(int, lengths)):
            if length < 0:
                raise ValueError
            name = shard_name(split.get("filepathTemplate", TEMPLATE), info["name"], split["name"], index, len(lengths))
            shards.append(Shard(name, str(split["name"]), range(first, first := first + length)))
    return shards


def size_of(root: Path, shard: Shard) -> int:
    return (root / shard.file).stat().st_size if (root / shard.file).is_file() else 0


def read_shards(root: Path) -> list[Shard]:
    """Lists the shards from dataset_info.json, without opening any."""
    try:
        shards = _stated_shards(files.read_json(root, INFO))
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
        raise _invalid("the file needs a `name`, and `splits` that each have a `name` and `shardLengths`") from error
    if len({shard.file for shard in shards}) < len(shards):
        raise _invalid("several shards have the same name")
    stated = shards[-1].episodes.stop if shards else 0
    if stated > MOST_EPISODES:
        raise BadInputError(Code.FILE_LIMIT, f"the file states more than {MOST_EPISODES:,} episodes", INFO)
    if stated > MOST_UNBACKED_EPISODES and stated * SMALLEST_EPISODE_BYTES > sum(size_of(root, one) for one in shards):
        raise _invalid(f"the file states {stated:,} episodes, which its shards are too small to hold")
    return shards


def parts_of(root: Path) -> list[range]:
    """Returns the episodes of each shard. A very large shard is divided evenly, as a job can seek to its records."""
    parts: list[range] = []
    for shard in read_shards(root):
        if count := len(shard.episodes):
            pieces = min(math.ceil(max(count / PART_EPISODES, size_of(root, shard) / PART_BYTES)), count)
            ends = itertools.pairwise(count * piece // pieces for piece in range(pieces + 1))
            parts += (shard.episodes[start:stop] for start, stop in ends)
    return parts
