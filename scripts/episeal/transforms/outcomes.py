"""Rewards, discounts and the flags of events belong to steps. They must survive when their rows are cut or repeated."""

import ast
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from episeal.model.codes import Code
from episeal.model.findings import BadInputError
from episeal.model.layout import ACTION, OUTCOMES, STATE, Feature, Role, role_of
from episeal.model.recipe_lines import recipe_line
from episeal.recipe.transforms import Derived

COMBINING: dict[Role, np.ufunc] = {Role.REWARD: np.add, Role.DISCOUNT: np.multiply}


def role_by_formula(name: str, feature: Feature, formulas: Mapping[str, Derived], *, is_dropped: bool) -> Role | None:
    """Return the role of the outcome that a formula will make of a feature, if rows can be combined before it runs."""
    readers = {result: derived.formula.tree for result, derived in formulas.items() if name in derived.formula.names}
    is_private = is_dropped and len(readers) == 1  # so nothing else sees the combined values
    for result, tree in readers.items():
        role = role_of(result, feature, None)
        if role not in OUTCOMES or name in (STATE, ACTION):
            continue
        match tree:
            case ast.Name():
                return role
            case ast.BinOp(ast.Name(), ast.Mult() | ast.Div(), ast.Constant()) | ast.BinOp(
                ast.Constant(), ast.Mult(), ast.Name()
            ) if is_private and role is Role.REWARD:
                return role
            case ast.Compare(ast.Name(), [ast.Gt() | ast.GtE()], [ast.Constant()]) if is_private:
                return Role.EVENT if role in COMBINING else role
    return None


def _combined(name: str, role: Role, values: NDArray[Any], starts: NDArray[np.intp] | list[int]) -> NDArray[Any]:
    """Return one row for each run of rows, from each of `starts` to the next."""
    if role not in COMBINING or values.dtype == bool:
        return np.maximum.reduceat(values, starts)
    is_float = values.dtype.kind == "f"
    exact = COMBINING[role].reduceat(values, starts, dtype=np.float64 if is_float else np.int64)
    with np.errstate(over="ignore"):  # a float that overflows is refused later, as it is not finite
        stored = exact.astype(values.dtype)
    if not is_float and (stored != exact).any():
        line = recipe_line("derive", {name: name})
        message = f"`{name}` of several rows together is more than {values.dtype} can hold"
        raise BadInputError(Code.DERIVED_VALUE, message, remedy=f"Make it float32 first, with the source's {line}.")
    return stored


def after_cut(name: str, role: Role, values: NDArray[Any], kept: range, idle_rows: int) -> NDArray[Any]:
    """Return the kept rows' values. What the `idle_rows` after them earned goes to the last, and nothing else does."""
    result = values[kept.start : kept.stop].copy()
    if role is Role.START:
        result[:1] = _combined(name, role, values[: kept.start + 1], [0])
    else:
        stop = len(values) if role is Role.END else kept.stop + idle_rows
        result[-1:] = _combined(name, role, values[kept.stop - 1 : stop], [0])
    return result


def at_another_rate(name: str, role: Role, values: NDArray[Any], kept: NDArray[np.intp]) -> NDArray[Any]:
    """Each new row stands for the steps up to the next new row. Of a row's repeats, only the last makes its step."""
    waits = np.flatnonzero(kept[:-1] == kept[1:])
    result = _combined(name, role, values, kept)
    if role is Role.START:
        result[waits + 1] = 0
    elif role in COMBINING:
        result[waits] = COMBINING[role].identity
    else:  # a flag that stays set must not flicker
        before = np.concatenate([np.zeros_like(values[:1]), values[:-1]])
        result[waits] = np.minimum(values, before)[kept[waits]]
    return result
