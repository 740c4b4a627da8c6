"""The format's file names, and filling in the path templates that a dataset declares."""

import re
import string
from functools import lru_cache
from typing import Any

INFO = "meta/info.json"
MODALITY = "meta/modality.json"
ROBOTS = "meta/robots.json"
SPLIT = "meta/splits/{}.json"
TRAIN_STATISTICS = "meta/splits/train.stats.json"
STATS = "meta/stats.json"
EPISODES_V2 = "meta/episodes.jsonl"
EPISODE_STATS_V2 = "meta/episodes_stats.jsonl"
LABELS_V3 = "meta/{table}.parquet"
EPISODES_V3 = "meta/episodes/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
DATA_V3 = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
VIDEO_V3 = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
DATA_V2 = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
VIDEO_V2 = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"
CHUNK_SIZE = 1000

Pointer = dict[str, int]
"""The numbers that a template needs to name one file."""


def is_robot_name(name: str) -> bool:
    """Whether it is as episeal makes them, and so safe in a path."""
    return bool(re.fullmatch(r"[a-z0-9_-]+", name))


def pointer_to(file_number: int) -> Pointer:
    return {"chunk_index": file_number // CHUNK_SIZE, "file_index": file_number % CHUNK_SIZE}


def fill(template: str | None, pointer: Pointer | None, camera: str = "") -> str | None:
    """Returns the name that a template gives, or None if it asks for anything but plain fields.

    Callers look the name up among the files that they listed, so it cannot lead outside the folder.
    """
    if template is None or pointer is None:
        return None
    return _filled(template, video_key=camera, **pointer)


@lru_cache(maxsize=64)
def _filled(template: str, /, **fields: int | str) -> str | None:
    try:
        for _, name, spec, conversion in string.Formatter().parse(template):
            if name is not None and (name not in fields or conversion or not re.fullmatch(r"\d{0,2}d?", spec or "")):
                return None
        return template.format(**fields).replace("\\", "/").removeprefix("./")
    except ValueError:
        return None


def data_file_of(entry: dict[str, Any]) -> str:
    """Return the data file that a row of a release's episode table points to."""
    return DATA_V3.format(chunk_index=entry["data/chunk_index"], file_index=entry["data/file_index"])


def window_of(entry: dict[str, Any], camera: str, fps: float) -> tuple[str, int]:
    """Return the video file that such a row points to, and the episode's first frame there."""
    pointer = {key: entry[f"videos/{camera}/{key}"] for key in ("chunk_index", "file_index")}
    return VIDEO_V3.format(video_key=camera, **pointer), round(entry[f"videos/{camera}/from_timestamp"] * fps)
