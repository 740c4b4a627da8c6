"""Evaluates the formulas of the rig's checks. It is not under `checks/`, which may not import `transforms/`."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from episeal.checks.rig import Side
from episeal.model.codes import Code
from episeal.model.columns import to_numpy
from episeal.model.episode import Episode
from episeal.model.findings import BadInputError
from episeal.model.layout import Layout
from episeal.model.names import suggestion
from episeal.recipe.formulas import parse_formula
from episeal.recipe.rig import Expression, Selection
from episeal.transforms.deriving import built_ins, channels_of
from episeal.transforms.formulas.functions import evaluate
from episeal.transforms.formulas.values import FormulaError, Operand, Value


def formula_side(given: Selection | Expression, layout: Layout, where: str) -> Side:
    """Prepares a formula for a check. A trial without rows gives its width, and finds most mistakes."""
    text = given.value
    formula = parse_formula(text)
    read = {name: feature for name, feature in layout.measurements.items() if name in formula.names}

    def inputs(arrays: dict[str, NDArray[Any]], frames: int) -> dict[str, Operand]:
        return built_ins(layout.fps, frames) | {
            name: Value(array.reshape(frames, *read[name].shape), channels_of(name, read[name]))
            for name, array in arrays.items()
        }

    try:
        empty = inputs(dict.fromkeys(read, np.zeros(0)), 0)
        for name in sorted(formula.names - empty.keys()):
            hint = suggestion(name, {**layout.measurements, **empty})
            raise FormulaError(f"there is no numeric feature `{name}`; {hint}")
        shape = evaluate(formula, empty, given.urdfs).shape
    except FormulaError as error:
        raise BadInputError(Code.RIG_CHANNELS, f"{where}: `{text}`: {error}") from error

    def pick(episode: Episode) -> NDArray[np.float64]:
        arrays = {name: to_numpy(episode.rows[name]) for name in read}
        try:
            value = evaluate(formula, inputs(arrays, episode.frames), given.urdfs)
        except FormulaError as error:
            raise BadInputError(Code.RIG_LIMIT, f"`{text}`: {error.in_episode(episode)}") from error
        return np.broadcast_to(value.floats, (episode.frames, *shape)).reshape(episode.frames, -1)

    return Side(pick, math.prod(shape), frozenset(read), formula.rows_ahead({}))
