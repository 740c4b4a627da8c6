"""meta/info.json, as a dataset declares it."""

from collections.abc import Collection
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, PositiveFloat, ValidationError, field_validator

from episeal.formats.lerobot import paths
from episeal.model.codes import Code
from episeal.model.findings import BadInputError, Findings
from episeal.model.layout import Feature, stored_rate
from episeal.recipe.mistakes import first_causes
from episeal.storage import files


class Info(BaseModel):
    """The contents of meta/info.json. Fields that follow from the data accept any value, as they are only compared."""

    model_config = ConfigDict(extra="allow", allow_inf_nan=False, coerce_numbers_to_str=True)

    codebase_version: Literal["v2.0", "v2.1", "v3.0"]
    fps: PositiveFloat
    features: dict[str, Feature]
    robot_type: str | None = None
    data_path: str | None = None
    video_path: str | None = None
    storage_format: Any = None
    tools: Any = None
    splits: Any = None
    chunks_size: Any = None
    total_episodes: Any = None
    total_frames: Any = None
    total_tasks: Any = None
    total_videos: Any = None
    total_chunks: Any = None
    data_files_size_in_mb: Any = None
    video_files_size_in_mb: Any = None

    @field_validator("codebase_version", mode="before")
    @classmethod
    def _with_v(cls, version: Any) -> str:
        return f"v{str(version).lower().removeprefix('v')}"

    @property
    def is_v2(self) -> bool:
        return self.codebase_version != "v3.0"

    @property
    def rate(self) -> int | float:
        return stored_rate(self.fps)

    def pointer_of_v2(self, episode: int) -> paths.Pointer:
        size = self.chunks_size if isinstance(self.chunks_size, int) and self.chunks_size > 0 else paths.CHUNK_SIZE
        return {"episode_chunk": episode // size, "episode_index": episode}


def _version_of_layout(declared: Info, names: list[str]) -> str:
    """Returns the declared version, unless only the other one has both its episode table and its data files here."""
    data = [name.rpartition("/")[2] for name in names if name.startswith("data/") and name.endswith(".parquet")]
    is_v2 = paths.EPISODES_V2 in names and any(name.startswith("episode_") for name in data)
    is_v3 = any(name.startswith("meta/episodes/") for name in names) and any(name.startswith("file-") for name in data)
    if is_v2 == is_v3 or is_v2 == declared.is_v2:
        return declared.codebase_version
    return "v3.0" if is_v3 else "v2.1" if paths.EPISODE_STATS_V2 in names else "v2.0"


def with_version_of_layout(info: Info, names: list[str], findings: Findings) -> Info:
    if (version := _version_of_layout(info, names)) == info.codebase_version:
        return info
    message = f"codebase_version is {info.codebase_version}, but the files have the layout of {version}"
    findings.add(Code.INFO_VERSION, message, file=paths.INFO)
    return info.model_copy(update={"codebase_version": version})


def read_info(root: Path, findings: Findings, dropped: Collection[str] = (), robot_type: str | None = None) -> Info:
    """Reads meta/info.json. Anything that the recipe drops or replaces need not be valid."""
    declared = files.read_json(root, paths.INFO)
    if isinstance(declared, dict) and (storage := declared.get("storage_format")) not in (None, "lerobot"):
        raise BadInputError(Code.INFO_STORAGE, f"storage_format is `{storage}`", paths.INFO)
    if isinstance(declared, dict) and isinstance(features := declared.get("features"), dict):
        for name in features.keys() & dropped:
            try:
                Feature.model_validate(features[name])
            except ValidationError:
                features[name] = {"dtype": "unknown", "shape": []}
        if robot_type and isinstance(declared.get("robot_type"), dict | list | bool):
            del declared["robot_type"]
    try:
        info = Info.model_validate(declared)
    except ValidationError as invalid:
        raise BadInputError(Code.INFO_INVALID, first_causes(invalid), paths.INFO) from invalid
    for key in ("fps", "chunks_size", "data_files_size_in_mb", "video_files_size_in_mb"):
        if key in declared and not (isinstance(declared[key], int | float) and declared[key] > 0):
            findings.add(Code.INFO_NUMBER, f"{key} is {declared[key]!r}", file=paths.INFO)
    return info


def check_totals(info: Info, totals: dict[str, int], findings: Findings) -> None:
    for key, actual in totals.items():
        declared = getattr(info, key)
        if declared != actual:
            findings.add(Code.INFO_TOTALS, f"{key} is {declared}, but the data has {actual}", file=paths.INFO)
    splits = info.splits if isinstance(info.splits, dict) else {}
    for name, span in splits.items():
        end = str(span).rpartition(":")[2]
        if end.isdecimal() and float(end) > totals["total_episodes"]:
            message = f"split `{name}` is {span}, but there are {totals['total_episodes']} episodes"
            findings.add(Code.INFO_SPLITS, message, file=paths.INFO)
