"""The operators and functions of a formula."""

import ast
import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from simpleeval import SimpleEval

from episeal.model import limits
from episeal.recipe.formulas import Formula
from episeal.recipe.urdf import Urdf
from episeal.statistics.angles import find_angles, joined, shortest_difference, unwrapped
from episeal.transforms.formulas.kinematics import forward
from episeal.transforms.formulas.rotations import relative, rotation
from episeal.transforms.formulas.values import Channel, FormulaError, Operand, Value, as_value, constants, elementwise


def concat(*operands: Operand) -> Value:
    values = list(map(as_value, operands))
    if len({tuple(value.shape[:-1]) for value in values}) > 1:
        raise FormulaError(f"`concat` cannot join the shapes {', '.join(str(value.shape) for value in values)}")
    if sum(len(value.channels) for value in values) > limits.FORMULA_CHANNELS.value:
        raise FormulaError(f"`concat` may give {limits.FORMULA_CHANNELS.value:,} channels at most")
    rows = np.broadcast_shapes(*(value.array.shape[:1] for value in values))
    is_one_type = len({value.array.dtype for value in values}) == 1
    arrays = [np.broadcast_to(one.array if is_one_type else one.floats, (*rows, *one.shape)) for one in values]
    return Value(np.concatenate(arrays, axis=-1), [channel for value in values for channel in value.channels])


def pad(operand: Operand, channels: Operand) -> Value:
    value, (width,) = as_value(operand), constants(channels, 1, "the number of channels of `pad`")
    present, most = len(value.channels), limits.FORMULA_CHANNELS.value
    if not (width.is_integer() and present <= width <= most):
        raise FormulaError(f"`pad` cannot bring {present} channels to {width:g}. It only adds channels, up to {most:,}")
    added = [Channel(f"pad_{position}", is_padding=True) for position in range(present, int(width))]
    zeros = np.zeros((*value.array.shape[:-1], len(added)), value.array.dtype)
    return Value(np.concatenate([value.array, zeros], axis=-1), [*value.channels, *added])


def _at_rows(value: Value, array: Any) -> Value:
    """Wrap values from other rows. Channels keep their names, but `modality.json` no longer describes them."""
    return Value(array, [channel._replace(origin=None) for channel in value.channels])


def next_row(operand: Operand) -> Value:
    """Shift the values by one row. The last row keeps its own value, and `last_row: drop` then removes it."""
    value = as_value(operand)
    return _at_rows(value, np.concatenate([value.array[1:], value.array[-1:]]))


def first_row(operand: Operand) -> Value:
    return _at_rows(value := as_value(operand), value.array[:1])


def flatten(operand: Operand) -> Value:
    value = as_value(operand)
    return Value.unnamed(value.array.reshape(len(value.array), math.prod(value.shape))) if value.shape[1:] else value


def norm(operand: Operand) -> Value:
    return Value.unnamed(np.sqrt(np.square(as_value(operand).floats).sum(axis=-1, keepdims=True)))


def rescale(operand: Operand, old_range: Operand, new_range: Operand) -> Value:
    (old_low, old_high), (low, high) = (constants(one, 2, "each range of `rescale`") for one in (old_range, new_range))
    if old_low == old_high:
        raise FormulaError("the old range of `rescale` is empty")
    return elementwise(lambda x: low + (x - old_low) / (old_high - old_low) * (high - low))(operand)


def binarize(operand: Operand, low: Operand, high: Operand | None = None) -> Value:
    """Return 1 above `high` and 0 up to `low`. A value in between takes the next decided result, or else the last."""
    lowest, highest = (
        constants(one, 1, "each threshold of `binarize`")[0] for one in (low, low if high is None else high)
    )
    if lowest > highest:
        raise FormulaError("`binarize` takes the lower threshold first")

    def settled(x: Any) -> Any:
        is_settled, rows = (x <= lowest) | (x > highest), np.indices(x.shape)[0]
        if len(x) and not is_settled.any(axis=0).all():
            raise FormulaError(f"a channel stays between the thresholds of `binarize`, {lowest:g} and {highest:g}")
        following = np.minimum.accumulate(np.where(is_settled, rows, len(x))[::-1])[::-1]
        last = np.where(is_settled, rows, 0).max(axis=0, initial=0)
        return np.take_along_axis(x > highest, np.minimum(following, last), axis=0)

    return elementwise(settled)(operand)


def wrap(operand: Operand, period: Operand = 2 * math.pi) -> Value:
    return elementwise(lambda x, full: x - full * np.floor(x / full + 0.5))(operand, period)


def _as_series(*arrays: Any) -> list[Any]:
    """Give the arrays one shape, with their channels on one axis."""
    return [array.reshape(len(array), math.prod(array.shape[1:])) for array in np.broadcast_arrays(*arrays)]


def _difference(x: Any, y: Any) -> Any:
    values, anchors = _as_series(x, y)
    result = shortest_difference(values, anchors, find_angles(joined(values, anchors)))
    return result.reshape(np.broadcast_shapes(x.shape, y.shape))


def _unwrap(x: Any, start: Any = None) -> Any:
    start = x if start is None else start
    values, starts = _as_series(x, start)
    return unwrapped(np.concatenate([starts[:1], values]))[1:].reshape(np.broadcast_shapes(x.shape, start.shape))


def _clip(x: Any, low: Any, high: Any) -> Any:
    if (low > high).any():
        raise FormulaError("`clip` takes the lower bound first")
    return np.clip(x, low, high)


ELEMENTWISE: dict[Any, Callable[..., Any]] = {
    "abs": np.abs,
    "atan2": np.arctan2,
    "clip": _clip,
    "cos": np.cos,
    "degrees": np.degrees,
    "difference": _difference,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "radians": np.radians,
    "round": np.round,
    "sign": np.sign,
    "sin": np.sin,
    "sqrt": np.sqrt,
    "unwrap": _unwrap,
    "where": np.where,
}
FUNCTIONS: dict[str, Callable[..., Value]] = {name: elementwise(one) for name, one in ELEMENTWISE.items()} | {
    "binarize": binarize,
    "concat": concat,
    "first": first_row,
    "flatten": flatten,
    "forward": forward,
    "next": next_row,
    "norm": norm,
    "pad": pad,
    "relative": relative,
    "rescale": rescale,
    "rotation": rotation,
    "wrap": wrap,
}
ARITHMETIC: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.BitAnd: np.logical_and,
    ast.BitOr: np.logical_or,
    ast.Invert: np.logical_not,
}
OPERATORS = {operator: elementwise(function) for operator, function in ARITHMETIC.items()}


def evaluate(formula: Formula, names: dict[str, Operand], urdfs: Mapping[str, Urdf] | None = None) -> Value:
    """Evaluate a formula. `names` and `urdfs` must have every name and file that the formula reads."""
    functions = FUNCTIONS | {"forward": functools.partial(forward, urdfs or {})}
    with np.errstate(all="ignore"):  # a result that is not finite is refused later, with its row
        return as_value(SimpleEval(OPERATORS, functions, names).eval("", previously_parsed=formula.tree))
