"""Parses `where`. Its names have known kinds, or get them from their use, so a dry run finds its mistakes."""

import ast
import functools
import itertools
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from episeal.model.episode_warnings import ABOUT_A_RELEASE, NEEDS_MEASURE, WARNINGS
from episeal.model.manifest import LABEL
from episeal.model.measures import CAMERA_MEASURES, Measures
from episeal.model.names import suggestion
from episeal.recipe.formulas import dotted_name, syntax_tree
from episeal.recipe.labels import LabelKind

RECORD = "record"
KINDS = {"task": "text", "tasks": "list of text", "frames": "number", "seconds": "number"}
KINDS |= dict.fromkeys(Measures._fields, "number") | {"camera_swapped": "flag"}
KINDS |= {RECORD: "text", WARNINGS: "list of text"}
ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div)
ORDERS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)
NUMERIC = ("number", "flag")


class Clause(NamedTuple):
    """One of the top-level conditions that `and` joins. In `tree`, a label is one `ast.Name`, dots included."""

    text: str
    tree: ast.expr
    names: frozenset[str]

    @property
    def labels(self) -> frozenset[str]:
        return frozenset(name for name in self.names if name.startswith(LABEL))

    @property
    def camera_measures(self) -> frozenset[str]:
        """Those that it reads, or without which a warning that it asks for is never raised."""
        implied = {NEEDS_MEASURE[code] for code in self.texts_for(WARNINGS) if code in NEEDS_MEASURE}
        return self.names.intersection(CAMERA_MEASURES) | implied

    @property
    def waits_for_gate(self) -> bool:
        """Records share parts whatever their ids are, and their warnings are complete only at the gate."""
        return not self.names.isdisjoint((*CAMERA_MEASURES, RECORD, WARNINGS))

    def texts_for(self, name: str) -> list[str]:
        """Returns the texts that it looks for in a list of that name, or that it compares such a text with."""
        texts = []
        for node in (node for node in ast.walk(self.tree) if isinstance(node, ast.Compare)):
            for comparison, pair in zip(node.ops, itertools.pairwise([node.left, *node.comparators]), strict=True):
                is_substring = isinstance(comparison, ast.In | ast.NotIn) and KINDS[name] == "text"
                for own, other in (pair, pair[::-1]):
                    if getattr(own, "id", None) == name and (isinstance(other, ast.List) or not is_substring):
                        texts += [str(leaf.value) for leaf in ast.walk(other) if isinstance(leaf, ast.Constant)]
        return texts

    def parts_of(self, name: str) -> list[str]:
        """Returns the texts that it looks for within a text of that name."""
        parts = []
        for node in ast.walk(self.tree):
            match node:
                case ast.Compare(ast.Constant(str() as part), [ast.In() | ast.NotIn()], [ast.Name(own)]) if own == name:
                    parts.append(part)
        return parts


class _Names(ast.NodeTransformer):
    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        return ast.Name(name) if (name := dotted_name(node)) else node

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(node.id.lower() == "true") if node.id.lower() in ("true", "false") else node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        match node:
            case ast.Call(ast.Name("feature"), [ast.Constant(str() as name)], []):
                return ast.Name(name)
        return node

    def visit_Tuple(self, node: ast.Tuple) -> ast.expr:
        return ast.List(list(map(self.visit, node.elts)))


@functools.cache
def parse_condition(text: str) -> tuple[Clause, ...]:
    """Parses a condition into its clauses. Raises ValueError with the cause."""
    tree = syntax_tree(text)
    parts = tree.values if isinstance(tree, ast.BoolOp) and isinstance(tree.op, ast.And) else [tree]
    clauses = []
    for part in parts:
        written, part = ast.unparse(part), _Names().visit(part)
        clauses.append(Clause(written, part, frozenset(one.id for one in ast.walk(part) if isinstance(one, ast.Name))))
    return tuple(clauses)


def check_condition(text: str, labels: Mapping[str, LabelKind], of_sources: Collection[str]) -> None:
    """Raises ValueError if it names something unknown, or compares things of different kinds.

    `labels` are the sheet's. Those `of_sources` have the kind that each clause needs.
    """
    for clause in parse_condition(text):
        needed = {name: kinds_needed(clause).get(name, "text") for name in sorted(of_sources)}
        _require(clause.tree, KINDS | needed | dict(labels), "flag")


def check_warnings(clause: Clause, known: Collection[str]) -> None:
    """Raises ValueError if it looks for a code that `warnings` can never have."""
    for code in clause.texts_for(WARNINGS):
        if code in ABOUT_A_RELEASE:
            cause = "as that depends on which episodes are kept"
            raise ValueError(f"`warnings` cannot have `{code}` here, {cause}. {ABOUT_A_RELEASE[code]}")
        if code not in known:
            raise ValueError(f"`{code}` is not the code of a warning: {suggestion(code, known)}")


@functools.cache
def kinds_needed(clause: Clause) -> dict[str, LabelKind]:
    """Returns the kind that a clause takes each of its labels for. Two that are only tested for equality are text."""
    uses = set(_uses(clause.tree, "flag"))
    # A flag can also serve as a number.
    return {
        name: "flag" if (name, "flag") in uses else "number" if (name, "number") in uses else "text"
        for name in sorted(clause.labels)
    }


def _uses(node: ast.expr, kind: str | None) -> Iterator[tuple[str, str | None]]:
    match node:
        case ast.Name(name):
            yield name, kind
        case ast.List(items):
            for item in items:
                yield from _uses(item, kind)
        case ast.Compare(left, comparisons, rights):
            for comparison, (one, other) in zip(comparisons, itertools.pairwise([left, *rights]), strict=True):
                shared = "number" if isinstance(comparison, ORDERS) else _evident_kind(one) or _evident_kind(other)
                yield from _uses(one, shared)
                yield from _uses(other, shared)
        case _:
            is_logic = isinstance(node, ast.BoolOp) or isinstance(getattr(node, "op", None), ast.Not)
            for operand in ast.iter_child_nodes(node):
                if isinstance(operand, ast.expr):
                    yield from _uses(operand, "flag" if is_logic else "number")


def _evident_kind(node: ast.expr) -> str | None:
    """Returns the kind of an operand or of its items, unless that depends on a label's."""
    match node:
        case ast.Constant(value):
            return "flag" if isinstance(value, bool) else "text" if isinstance(value, str) else "number"
        case ast.Name(name):
            return KINDS[name].removeprefix("list of ") if name in KINDS else None
        case ast.List(items):
            return next(filter(None, map(_evident_kind, items)), None)
    return "number"


def _require(node: ast.expr, kinds: dict[str, str], *wanted: str) -> str:
    if (kind := _kind_of(node, kinds)) not in wanted:
        hint = " Compare it with something." if wanted == ("flag",) else ""
        if ast.unparse(node) == WARNINGS:
            hint = """ Write `not warnings`, or a test such as `"quality.frozen" not in warnings`."""
        raise ValueError(
            f"`{ast.unparse(node):.80}` is {'a ' * (kind != 'text')}{kind}, where a {wanted[0]} is needed.{hint}"
        )
    return kind


def _kind_of(node: ast.expr, kinds: dict[str, str]) -> str:
    match node:
        case ast.Constant(bool() | int() | float() | str() as value) if isinstance(value, str) or abs(value) < 1e308:
            return "flag" if isinstance(value, bool) else "text" if isinstance(value, str) else "number"
        case ast.Name(name):
            if name not in kinds:
                raise ValueError(f"there is no `{name}`: {suggestion(name, kinds)} Put text in quotes.")
            return kinds[name]
        case ast.List([first, *others]):
            wanted = ("text",) if _kind_of(first, kinds) == "text" else NUMERIC
            for item in (first, *others):
                _require(item, kinds, *wanted)
            return f"list of {wanted[0]}"
        case ast.BoolOp(_, operands):
            for operand in operands:
                _require(operand, kinds, "flag")
            return "flag"
        case ast.UnaryOp(ast.Not(), ast.Name(name)) if name == WARNINGS:
            return "flag"
        case ast.UnaryOp(ast.Not(), operand):
            return _require(operand, kinds, "flag")
        case ast.UnaryOp(ast.USub(), operand):
            return _require(operand, kinds, "number")
        case ast.BinOp(left, operator, right) if isinstance(operator, ARITHMETIC):
            for operand in (left, right):
                _require(operand, kinds, *NUMERIC)
            return "number"
        case ast.Compare(left, comparisons, rights):
            for comparison, pair in zip(comparisons, itertools.pairwise([left, *rights]), strict=True):
                _check_comparison(comparison, *pair, kinds)
            return "flag"
    raise ValueError(
        f"a condition cannot hold `{ast.unparse(node):.80}`. Use names, comparisons, `in`, `and`, `or` and `not`."
    )


def _check_comparison(comparison: ast.cmpop, left: ast.expr, right: ast.expr, kinds: dict[str, str]) -> None:
    is_text = _require(left, kinds, *NUMERIC, *(() if isinstance(comparison, ORDERS) else ("text",))) == "text"
    if isinstance(comparison, ast.In | ast.NotIn):
        _require(right, kinds, *(("text", "list of text") if is_text else ("list of number",)))
    elif isinstance(comparison, ast.Is | ast.IsNot):
        raise ValueError("write `==` or `!=` in place of `is`.")
    else:
        _require(right, kinds, *(("text",) if is_text else NUMERIC))
