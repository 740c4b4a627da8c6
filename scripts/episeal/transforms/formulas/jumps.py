"""Finds the results of formulas that are off by a whole turn, because they subtract angles as plain numbers."""

import ast
from collections.abc import Mapping, Set

import numpy as np

from episeal.model.codes import Code
from episeal.model.episode import Episode
from episeal.model.findings import Findings
from episeal.model.recipe_lines import recipe_line
from episeal.recipe.formulas import parse_formula, syntax_tree
from episeal.recipe.transforms import Derived
from episeal.transforms.formulas.functions import evaluate
from episeal.transforms.formulas.values import FormulaError, Operand, Value, as_value

TOLERANCE = 1e-3  # well over what rounding an earlier entry can change


class _ShortWayRound(ast.NodeTransformer):
    """Puts `difference` in place of each subtraction of one recorded value from another."""

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        sides = [node.left, node.right]
        features_read = (parse_formula(ast.unparse(side)).names - {"pi", "fps"} for side in sides)
        if isinstance(node.op, ast.Sub) and all(features_read):
            return ast.Call(ast.Name("difference"), sides, [])
        return node


class Jumps:
    """Evaluates a level's formulas again with `difference`, and reports a result that this changes.

    So a formula that wraps its differences, by whatever means, passes. `helpers` are the results that are dropped.
    """

    def __init__(self, formulas: Mapping[str, Derived], helpers: Set[str], findings: Findings) -> None:
        self._formulas, self._helpers, self._findings = formulas, helpers, findings
        self._rewritten = {}
        for name, derived in formulas.items():
            text = ast.unparse(_ShortWayRound().visit(syntax_tree(derived.value)))
            if text != ast.unparse(syntax_tree(derived.value)):
                self._rewritten[name] = text

    def report(self, episode: Episode, inputs: dict[str, Operand], results: dict[str, Operand], judged: int) -> None:
        """`results` are those of the formulas as they are written. Only their first `judged` rows are released."""
        values, changed = dict(inputs), list[str]()
        for name, derived in self._formulas.items():
            plain = as_value(results[name])
            if name not in self._rewritten and derived.formula.names.isdisjoint(changed):
                values[name] = plain
                continue
            try:
                formula = parse_formula(self._rewritten.get(name, derived.value))
                shortest = evaluate(formula, values, derived.urdfs).floats
            except (FormulaError, ValueError):  # the formula needs the plain difference, or has no room for more
                return
            shortest = np.broadcast_to(shortest, plain.array.shape)
            with np.errstate(all="ignore"):
                rounded = shortest.astype(derived.dtype).astype(np.float64)
                is_off = np.abs(rounded - plain.floats)[:judged] > TOLERANCE * (1 + np.abs(rounded[:judged]))
            values[name] = Value(rounded, plain.channels)
            if is_off.any():
                changed.append(name)
            if is_off.any() and name not in self._helpers:
                place = tuple(np.argwhere(is_off)[0])
                message = (
                    f"`{name}: {derived.value}` gives {plain.array[place]:.3g} in row {episode.source_rows[place[0]]}, "
                    f"channel {plain.channels[place[-1]].name or place[-1]}, where an angle wraps or a rotation "
                    f"changes its sign. The short way round gives {rounded[place]:.3g}"
                )
                self._findings.add(Code.DERIVED_JUMP, message, episode=episode.number, remedy=self._remedy(changed))
                return

    def _remedy(self, names: list[str]) -> str:
        entries = {name: self._formulas[name].entry(self._rewritten[name]) for name in names if name in self._rewritten}
        return f"Subtract the short way round, with {recipe_line('derive', entries)} in place of that formula."
