"""Recognises an RLDS folder. The planner runs this, so it imports nothing heavy."""

from pathlib import Path

from episeal.storage import files

INFO, FEATURES = "dataset_info.json", "features.json"


def is_dataset(path: Path) -> bool:
    return (path / INFO).is_file() and (path / FEATURES).is_file()


def stated_episodes(path: Path) -> int:
    return sum(int(length) for split in files.read_json(path, INFO)["splits"] for length in split["shardLengths"])
