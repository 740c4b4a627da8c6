"""Casting to a declared type, with the error that it costs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from episeal.model.codes import Code
from episeal.model.findings import BadInputError


def narrowed(name: str, values: NDArray[Any], dtype: np.dtype[Any]) -> tuple[NDArray[Any], float]:
    """The cast values and their largest error. Values that the type cannot hold are refused."""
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
