"""`dtype`: casts a feature to its declared type, and reports the rounding error."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from episeal import ops
from episeal.model.codes import Code
from episeal.model.columns import from_numpy, to_numpy
from episeal.model.episode import Episode, Recording
from episeal.model.findings import BadInputError
from episeal.transforms.base import Transform, with_layout

CAST_ERRORS = "cast_max_abs_error"  # the key in a record's origin


def narrowed(name: str, values: NDArray[Any], dtype: np.dtype[Any]) -> tuple[NDArray[Any], float]:
    """Return the cast values and their largest error. Values that the type cannot hold are refused."""
    if values.dtype == dtype:
        return values, 0.0
    with np.errstate(invalid="ignore", over="ignore"):
        cast = values.astype(dtype)
        # float64 cannot tell large integers apart.
        wide = np.longdouble if values.dtype.kind in "iu" and values.itemsize == 8 else np.float64
        errors = np.abs(np.subtract(values, cast, dtype=wide))
    # A NaN that stays one is reported with its row, by the checks.
    worst = float(np.where(np.isfinite(values) | np.isfinite(cast), errors, 0).max())
    if not np.isfinite(worst) or (dtype.kind != "f" and worst >= 1):
        message = f"`{name}` has values from {values.min()} to {values.max()}, which {dtype} cannot hold"
        raise BadInputError(Code.ROWS_VALUE, message, remedy="Declare a `dtype` that holds them.")
    return cast, worst


def note_error(recording: Recording, name: str, error: float) -> None:
    errors = recording.origin.setdefault(CAST_ERRORS, {})
    errors[name] = max(error, errors.get(name, 0))


class Cast(Transform[ops.Cast]):
    def describe(self, recording: Recording) -> Recording:
        features = recording.layout.features
        cast = {name: features[name].changed(dtype=dtype) for name, dtype in self.op.types.items()}
        return with_layout(recording, features=features | cast)

    def apply(self, episode: Episode) -> Episode:
        for name, dtype in self.op.types.items():
            values, error = narrowed(name, to_numpy(episode.rows[name]), np.dtype(dtype))
            episode = episode.with_column(name, from_numpy(values))
            if error or name in self.op.declared:
                note_error(self.before, name, error)
        return episode

    def finish(self) -> None:
        for name, error in self.before.origin.get(CAST_ERRORS, {}).items():
            message = f"`{name}` became {self.after.layout.features[name].dtype}, with an error of at most {error:.3g}"
            self.findings.add(Code.FEATURE_NARROWED, message)
