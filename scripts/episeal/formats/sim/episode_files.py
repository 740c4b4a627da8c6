"""The three kinds of file in a simulator episode: its outcome, its trajectory and its render records."""

import math
import re
import zipfile
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError

from episeal.model import limits
from episeal.model.codes import Code
from episeal.model.findings import BadInputError
from episeal.recipe.mistakes import first_causes
from episeal.storage import files
from episeal.storage.failures import reading

POSITIONS, TARGETS, COMMANDS = "robot/joint_pos", "robot/joint_target", "action"
SIMULATOR = "simulator"
BAKE = "bake"  # the one document that differs between records, and is merged from all of them
META, TRAJECTORY = "meta.json", "traj.npz"
RENDER = re.compile(r"imgs/render_(?P<camera>[^/]+?)(?:_draw(?P<draw>[1-9]\d{0,5}))?\.json")

Model = TypeVar("Model", bound=BaseModel)


class Success(BaseModel):
    success: bool | None = None


class Meta(BaseModel):
    sim_dt: PositiveFloat
    preset: str = "unknown"
    controller: dict[str, Any] | None = None
    controller_changes: list[Any] | None = None
    git_sha: str = "?"


class Render(BaseModel):
    """A render record. Video frame k shows row `frame_indices[k]`."""

    frame_indices: list[NonNegativeInt] = Field(min_length=1)
    fps: PositiveInt
    size: tuple[PositiveInt, PositiveInt]
    joint_names: list[str]
    video: str | None = None
    scene_description: str = ""

    @property
    def task(self) -> str:
        before, goal, after = self.scene_description.partition("Goal:")
        return (after if goal else before).strip()


def validated(model: type[Model], content: Any, name: str) -> Model:
    try:
        return model.model_validate(content)
    except ValidationError as invalid:
        raise BadInputError(Code.FILE_UNREADABLE, first_causes(invalid), name) from invalid


def look_name(number: int) -> str:
    return f"draw{number}" if number else "base"


def views_by_look(names: list[str]) -> dict[int, dict[str, str]]:
    """Returns render records by look, then camera. Look 0 is the base; a probe view belongs to none."""
    looks: dict[int, dict[str, str]] = {}
    for name in names:
        if (view := RENDER.fullmatch(name)) and not view["camera"].endswith("_probe"):
            looks.setdefault(int(view["draw"] or 0), {})[view["camera"]] = name
    return {number: dict(sorted(looks[number].items())) for number in sorted(looks)}


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> NDArray[Any]:
    """Reads an array after checking its header. NumPy would make a damaged header look like a lack of memory."""
    npy = np.lib.format
    with archive.open(member) as file:
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, _, dtype = read_header(file)
        if dtype.kind not in "biuf" or math.prod(shape) * dtype.itemsize > member.file_size:
            raise ValueError(f"{member.filename} does not hold numbers of shape {shape}")
        file.seek(0)
        return npy.read_array(file, allow_pickle=False).astype(dtype.newbyteorder("="), copy=False)


def read_trajectory(root: Path, *, with_scene: bool) -> tuple[dict[str, NDArray[Any]], list[str]]:
    """Returns the arrays that a conversion uses, and the names of all."""
    files.require_content(root / TRAJECTORY, TRAJECTORY)
    with reading("the archive of numbers", TRAJECTORY), zipfile.ZipFile(root / TRAJECTORY) as archive:
        members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
        used = [
            name
            for name in members
            if name in (POSITIONS, TARGETS, COMMANDS) or (with_scene and name.startswith("scene/"))
        ]
        if sum(members[name].file_size for name in used) > limits.EPISODE_BYTES.value:
            message = f"the episode's arrays take over {limits.EPISODE_BYTES.value:,} bytes"
            raise BadInputError(Code.FILE_LIMIT, message, TRAJECTORY)
        arrays = {name: _read_array(archive, members[name]) for name in used}
    if POSITIONS not in arrays:
        raise BadInputError(
            Code.FEATURE_MISSING,
            f"the file has no `{POSITIONS}`; robots with several arms are not read",
            TRAJECTORY,
            Code.SOURCE_FORMAT.remedy,
        )
    return arrays, list(members)


def check_trajectory(arrays: dict[str, NDArray[Any]], render: Render) -> None:
    for name, array in arrays.items():
        if name in (POSITIONS, TARGETS, COMMANDS) and (
            array.ndim != 2 or (name != COMMANDS and array.shape[1] != len(render.joint_names))
        ):
            raise BadInputError(
                Code.ROWS_VALUE, f"`{name}` has shape {array.shape}, for {len(render.joint_names)} joints", TRAJECTORY
            )
    steps = len(arrays[POSITIONS])
    for name, array in arrays.items():
        if array.ndim and len(array) != steps:
            raise BadInputError(
                Code.ROWS_LENGTH, f"`{name}` has {len(array)} rows, but `{POSITIONS}` has {steps}", TRAJECTORY
            )
    if render.frame_indices[-1] >= steps or (np.diff(render.frame_indices) <= 0).any():
        message = f"the render's frame_indices are not ascending rows below {steps}"
        raise BadInputError(Code.ROWS_ORDER, message, TRAJECTORY)
