"""The three kinds of file in a simulator episode: its outcome, its trajectory and its render records."""

import re
import zipfile
import zlib
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError

from episeal.formats.sim.control import COMMANDS, POSITIONS, TARGETS
from episeal.model import limits
from episeal.model.codes import Code
from episeal.model.findings import BadInputError
from episeal.recipe.dataset import first_causes
from episeal.storage import files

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
    """Video frame k shows row `frame_indices[k]`."""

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
    """Render records by look, then camera. Look 0 is the base; a probe view belongs to none."""
    looks: dict[int, dict[str, str]] = {}
    for name in names:
        if (view := RENDER.fullmatch(name)) and not view["camera"].endswith("_probe"):
            looks.setdefault(int(view["draw"] or 0), {})[view["camera"]] = name
    return {number: dict(sorted(looks[number].items())) for number in sorted(looks)}


def read_trajectory(root: Path, *, with_scene: bool) -> tuple[dict[str, NDArray[Any]], list[str]]:
    """The arrays that a conversion uses, as float32, and the names of all."""
    files.require_content(root / TRAJECTORY, TRAJECTORY)
    try:
        with zipfile.ZipFile(root / TRAJECTORY) as archive:
            members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
            used = [
                name
                for name in members
                if name in (POSITIONS, TARGETS, COMMANDS) or (with_scene and name.startswith("scene/"))
            ]
            if sum(members[name].file_size for name in used) > limits.EPISODE_BYTES.value:
                raise BadInputError(
                    Code.FILE_LIMIT, f"its arrays take over {limits.EPISODE_BYTES.value:,} bytes", TRAJECTORY
                )
            arrays = {
                name: np.lib.format.read_array(archive.open(members[name]), allow_pickle=False).astype(np.float32)
                for name in used
            }
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, MemoryError) as error:
        raise BadInputError(Code.FILE_UNREADABLE, f"not a readable archive of numbers ({error})", TRAJECTORY) from error
    if POSITIONS not in arrays:
        raise BadInputError(
            Code.FEATURE_MISSING,
            f"it has no `{POSITIONS}`; robots with several arms are not read",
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
                Code.ROWS_LENGTH, f"`{name}` has {len(array)} rows, and `{POSITIONS}` {steps}", TRAJECTORY
            )
    if render.frame_indices[-1] >= steps or (np.diff(render.frame_indices) <= 0).any():
        message = f"the render's frame_indices are not ascending rows below {steps}"
        raise BadInputError(Code.ROWS_ORDER, message, TRAJECTORY)
