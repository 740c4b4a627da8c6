"""The requirements of `3dcov-train-v1`, and the checks on any store's values."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from episeal.model.codes import Code
from episeal.model.findings import BadInputError, Findings
from episeal.packs.zarr.content import Column
from episeal.recipe.stores import StoredArray

COVERAGE_SCHEMA, PLAIN_SCHEMA = "3dcov-train-v1", "episeal-replay-v1"
ACTION, STROKES, CLOUD = "data/action", "data/stroke_ids", "obs/point_cloud"
ROW_SHAPES = {ACTION: (24,), STROKES: (), CLOUD: (5120, 3)}
FROM_A_BUFFER = {
    ACTION: StoredArray(dtype="float32"),
    STROKES: StoredArray(dtype="float32"),
    "data/point_cloud": StoredArray(dtype="float32", constant=True),
}
MEANINGLESS = "data/sample_info"
PADDING = -100


def check_columns(columns: dict[str, Column]) -> None:
    for name, row_shape in ROW_SHAPES.items():
        if name not in columns:
            raise BadInputError(Code.STORE_LAYOUT, f"{COVERAGE_SCHEMA} needs `{name}`, which is missing")
        if (columns[name].dtype, columns[name].row_shape) != (np.dtype(np.float32), row_shape):
            found = f"{columns[name].dtype} {list(columns[name].row_shape)}"
            raise BadInputError(
                Code.STORE_LAYOUT,
                f"rows of `{name}` are {found}, but {COVERAGE_SCHEMA} needs float32 {list(row_shape)}",
            )


class ValueChecks:
    """Checks the pieces of each array in turn. `horizon` is None without the schema."""

    def __init__(self, findings: Findings, horizon: int | None, file: str | None) -> None:
        self._findings, self._horizon, self._file = findings, horizon, file
        self._padding: dict[int, list[NDArray[np.bool_]]] = {}
        self._strokes: dict[int, list[NDArray[Any]]] = {}

    def _fault(self, code: Code, message: str, number: int) -> None:
        if number not in self._findings.faulty_episodes:
            self._findings.add(code, message, episode=number, file=self._file)

    def add(self, name: str, number: int, values: NDArray[Any]) -> None:
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            self._fault(Code.ROWS_VALUE, f"`{name}` has a value that is NaN or infinite", number)
        if self._horizon is None:
            return
        if name == ACTION:
            self._padding.setdefault(number, []).append((values == PADDING).all(axis=1))
        elif name == STROKES:
            self._strokes.setdefault(number, []).append(values.copy())
        elif name == CLOUD and not np.ptp(values, axis=1).any():
            self._fault(Code.STORE_CONTENT, "all points of the point cloud are the same", number)

    def finish(self, lengths: dict[int, int]) -> None:
        for number, length in lengths.items():
            if not length:
                self._fault(Code.STORE_CONTENT, "the episode has no steps", number)
            elif self._horizon is not None and number in self._padding and number in self._strokes:
                self._check_tokens(number, np.concatenate(self._padding[number]), np.concatenate(self._strokes[number]))
                if length < self._horizon:
                    self._findings.add(
                        Code.STORE_SHORT,
                        f"the episode has {length} steps, but the horizon is {self._horizon}",
                        episode=number,
                        file=self._file,
                    )

    def _check_tokens(self, number: int, is_padding: NDArray[np.bool_], strokes: NDArray[Any]) -> None:
        real = strokes[~is_padding]
        if not len(real):
            self._fault(Code.STORE_CONTENT, "all of the episode's tokens are padding", number)
        elif (wrong := (real < 0) | (real != np.floor(real))).any():
            self._fault(Code.STORE_CONTENT, f"a stroke id is {real[wrong][0]:g}, not a non-negative integer", number)
