"""A LeRobot dataset's own splits: ranges in info.json, or the lists of a release."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from episeal.formats.lerobot import paths
from episeal.formats.splits import held_out
from episeal.model.codes import Code
from episeal.model.findings import Findings
from episeal.storage import files

RANGE = re.compile(r"\s*(\d{0,12})\s*:\s*(\d{0,12})\s*")
LIST_FILE = re.compile(paths.SPLIT.format(r"([^/]+)"))


def split_files(names: Collection[str]) -> dict[str, str]:
    matches = (LIST_FILE.fullmatch(name) for name in names if name != paths.TRAIN_STATISTICS)
    return {match[1]: match[0] for match in matches if match}


def read_held_out(
    root: Path, lists: dict[str, str], ranges: Any, numbers: Collection[int], findings: Findings
) -> dict[str, list[int]]:
    """`lists` has the file of each split, and `ranges` is what info.json has under `splits`."""
    stated = {name: files.read_json(root, file) for name, file in lists.items()} or ranges
    if not isinstance(stated, dict):
        return {}
    splits = {name: _episodes_in(value, numbers) for name, value in stated.items()}
    for name in held_out(dict.fromkeys(splits, ())):
        if splits.get(name, ()) is None:
            message = f"the split `{name}` is neither a range such as `80:100` nor a list of episodes"
            findings.add(Code.SPLITS_UNREADABLE, message, file=lists.get(name, paths.INFO))
    return held_out({name: episodes or () for name, episodes in splits.items()})


def _episodes_in(value: Any, numbers: Collection[int]) -> list[int] | None:
    if isinstance(value, list) and all(isinstance(number, int) for number in value):
        return [number for number in value if number in numbers]
    if match := RANGE.fullmatch(str(value)):
        start, stop = match.groups()
        return [number for number in numbers if number >= int(start or 0) and (not stop or number < int(stop))]
    return None
