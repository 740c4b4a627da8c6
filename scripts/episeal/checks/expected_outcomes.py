"""Works out, row by row, what rewards, flags and values of the next row become. comparison.py says why it is apart."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from episeal import ops
from episeal.checks.expected_rows import RowStep
from episeal.checks.lineage import Lineage
from episeal.model.layout import Role


def followed(values: NDArray[Any], lineage: Lineage, steps: list[RowStep]) -> NDArray[Any]:
    """Take a feature's values, or its row numbers, through each step that changes rows."""
    for step in steps:
        role = next((role for op, role in lineage.row_roles if op is step.op), None)
        before, values = values, values[step.kept]
        if role:
            for row in _changed_rows(step):
                values[row] = _value(before, role, step, row)
    return values


def _changed_rows(step: RowStep) -> Sequence[int]:
    if isinstance(step.op, ops.Resample):
        return range(len(step.kept))
    before_pauses = np.flatnonzero(np.diff(step.kept) > 1).tolist()
    return [0, *before_pauses, len(step.kept) - 1]


def _value(values: NDArray[Any], role: Role, step: RowStep, row: int) -> Any:
    first = step.kept[row]
    if row + 1 < len(step.kept):
        stop = step.kept[row + 1]
    elif role is Role.END or isinstance(step.op, ops.Resample):
        stop = len(values)
    else:
        stop = first + 1 + step.idle_rows
    own = values[first:stop]
    match role:
        case Role.LOOKAHEAD:
            return values[stop - 1]
        case Role.REWARD:
            return own.sum(axis=0, dtype=np.float64)
        case Role.DISCOUNT:
            return own.prod(axis=0, dtype=np.float64)
        case Role.START if row == 0:
            return values[: max(stop, first + 1)].max(axis=0)
        case Role.START:
            return values[first : max(stop, first + 1)].max(axis=0) * (step.kept[row - 1] != first)
    return own.max(axis=0) if len(own) else values[max(first - 1, 0) : first + 1].min(axis=0) * (first > 0)
