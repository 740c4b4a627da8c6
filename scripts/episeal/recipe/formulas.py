"""Parses the formulas of `derive`. All that can be known without data is checked here, so that a dry run shows it."""

import ast
import functools
import itertools
import json
import keyword
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from episeal.model import limits
from episeal.model.names import suggestion

# Each function's parameters. A `?` marks an optional one, and `...` any number more.
FUNCTIONS = {
    "abs": "x",
    "atan2": "y x",
    "binarize": "x low high?",
    "clip": "x low high",
    "concat": "x ...",
    "cos": "x",
    "degrees": "x",
    "difference": "x y",
    "feature": "name",
    "first": "x",
    "flatten": "x",
    "forward": "joints urdf link names?",
    "maximum": "x y",
    "minimum": "x y",
    "next": "x",
    "norm": "x",
    "pad": "x channels",
    "radians": "x",
    "relative": "pose origin form",
    "rescale": "x old_range new_range",
    "rotation": "x old_form new_form",
    "round": "x",
    "sign": "x",
    "sin": "x",
    "sqrt": "x",
    "unwrap": "x start?",
    "where": "condition x y",
    "wrap": "x period?",
}
EULER_AXES = ["".join(axes) for axes in itertools.product("xyz", repeat=3) if axes[0] != axes[1] != axes[2]]
EULER_FORMS = [f"euler_{frame}_{axes}" for frame in ("extrinsic", "intrinsic") for axes in EULER_AXES]
OTHER_FORMS = ["quat_xyzw", "quat_wxyz", "rotvec", "matrix", "6d_rows", "6d_columns"]
BINARY = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow, ast.BitAnd, ast.BitOr)
COMPARISONS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq)
TOO_DEEP = f"a formula may be nested {limits.FORMULA_DEPTH.value} deep. Split it into several."
QUOTE = "Between { and }, YAML ends a value at a comma, so put the formula in quotes there."


class Formula(NamedTuple):
    """A parsed formula, which reads `names` and calls `functions`. In `tree`, a feature is one `ast.Name`.

    `links` has the file and the link of each `forward`.
    """

    tree: ast.expr
    names: frozenset[str]
    functions: frozenset[str]
    links: frozenset[tuple[str, str]]

    def rows_ahead(self, of_names: Mapping[str, int]) -> int:
        """Returns how many rows the formula looks ahead, given how far the features that it reads already do."""

        def ahead(node: ast.AST) -> int:
            if isinstance(node, ast.Call):
                function = ast.unparse(node.func)
                return 0 if function == "first" else max(map(ahead, node.args)) + (function == "next")
            if isinstance(node, ast.Name):
                return of_names.get(node.id, 0)
            return max(map(ahead, ast.iter_child_nodes(node)), default=0)

        return ahead(self.tree)

    def channels_read(self, feature: str, names: list[str]) -> set[int]:
        """Returns the positions of those channels of a feature that the formula reads. `names` has all of them."""
        every = range(len(names))

        def read(node: ast.AST) -> set[int]:
            match node:
                case ast.Subscript(ast.Name(name), ast.Constant() as constant) if name == feature:
                    chosen: Any = constant.value
                    if isinstance(chosen, slice):
                        return set(every[chosen])
                    return {place for place in every if {place, place - len(names), names[place]} & set(chosen)}
                case ast.Name(name) if name == feature:
                    return set(every)
            return set().union(*map(read, ast.iter_child_nodes(node)))

        return read(self.tree)


def syntax_tree(text: str) -> ast.expr:
    """Parses an expression, within the limits on length and depth. Raises ValueError with the cause."""
    if len(text) > limits.FORMULA_LENGTH.value:
        raise ValueError(f"a formula may have {limits.FORMULA_LENGTH.value:,} characters. Split it into several.")
    try:
        tree = ast.parse(text.replace("\n", " ").strip(), mode="eval").body
    except SyntaxError as error:
        hint = f" {QUOTE}" if "never closed" in error.msg else ""
        raise ValueError(f"`{text:.80}` is not a valid formula: {error.msg}.{hint}") from error
    except (RecursionError, MemoryError) as error:
        raise ValueError(TOO_DEEP) from error
    level: list[ast.AST] = [tree]
    for _ in range(2 * limits.FORMULA_DEPTH.value):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise ValueError(TOO_DEEP)
    return tree


@functools.cache
def parse_formula(text: str) -> Formula:
    """Parses a formula. Raises ValueError with the cause."""
    parser = _Parser()
    tree = parser.value(syntax_tree(text), 0)
    return Formula(tree, frozenset(parser.names), frozenset(parser.functions), frozenset(parser.links))


def reference_to(feature: str) -> str:
    """Returns the text that refers to a feature in a formula."""
    is_plain = all(
        part.isascii() and part.isidentifier() and not keyword.iskeyword(part) for part in feature.split(".")
    )
    return feature if is_plain else f"feature({feature!r})"


def substituted(formula: str, replacements: Mapping[str, str]) -> str:
    """Returns a formula with other text in place of some features."""

    def replaced(match: re.Match[str]) -> str:
        return replacements.get(match["quoted"] or match["plain"] or "", match[0])

    reference = r"""feature\(\s*(["'])(?P<quoted>.*?)\1\s*\)|(["']).*?\3|(?P<plain>[\w.]+)(?![\w.(])"""
    return re.sub(reference, replaced, formula)


def with_files(formula: str, paths: Mapping[str, str]) -> str:
    """Returns a formula with other paths in place of those that `forward` is given."""
    as_parsed = formula.replace("\n", " ").strip()
    calls = [node for node in ast.walk(syntax_tree(formula)) if isinstance(node, ast.Call)]
    files = [call.args[1] for call in calls if dotted_name(call.func) == "forward"]
    by_literal = {str(ast.get_source_segment(as_parsed, file)): paths[ast.literal_eval(file)] for file in files}
    literals = "|".join(map(re.escape, by_literal))
    return re.sub(literals, lambda found: json.dumps(by_literal[found[0]], ensure_ascii=False), as_parsed)


def _is_text(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def dotted_name(node: ast.expr) -> str | None:
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id, *reversed(parts)]) if isinstance(node, ast.Name) else None


class _Parser:
    """Builds a new tree from the allowed nodes alone, so nothing else can reach the evaluator."""

    def __init__(self) -> None:
        self.names: set[str] = set()
        self.functions: set[str] = set()
        self.links: set[tuple[str, str]] = set()

    def value(self, node: ast.expr, depth: int) -> ast.expr:
        if depth > limits.FORMULA_DEPTH.value:
            raise ValueError(TOO_DEEP)
        inner = functools.partial(self.value, depth=depth + 1)
        match node:
            case ast.Constant(int() | float() as number) if abs(number) < 1e308:
                return ast.Constant(float(number))
            case ast.Name() | ast.Attribute() if name := dotted_name(node):
                return self._feature(name)
            case ast.List(items) if items:
                return ast.Call(ast.Name("concat"), list(map(inner, items)), [])
            case ast.UnaryOp(operator, operand):
                return ast.UnaryOp(ast.Invert() if isinstance(operator, ast.Not) else operator, inner(operand))
            case ast.BinOp(left, operator, right) if isinstance(operator, BINARY):
                return ast.BinOp(inner(left), operator, inner(right))
            case ast.BoolOp(logic, [*others, last]):
                before = ast.BoolOp(logic, others) if others[1:] else others[0]
                return ast.BinOp(
                    inner(before), ast.BitAnd() if isinstance(logic, ast.And) else ast.BitOr(), inner(last)
                )
            case ast.Compare(left, [comparison], [right]) if isinstance(comparison, COMPARISONS):
                return ast.Compare(inner(left), [comparison], [inner(right)])
            case ast.Compare(_, [_, _, *_], _):
                raise ValueError(f"`{ast.unparse(node)}` chains comparisons. Write it as in `(x > 0) and (x < 1)`.")
            case ast.Subscript(whole, channels):
                return ast.Subscript(inner(whole), _channels(channels))
            case ast.Call():
                return self._call(node, depth)
            case ast.IfExp():
                raise ValueError("a formula has no `if`. Write `where(condition, x, y)`.")
        if _is_text(node):
            raise ValueError(f'{ast.unparse(node):.80} is text. To name a feature, write `feature("its name")`.')
        raise ValueError(
            f"a formula cannot hold `{ast.unparse(node):.80}`. Use features, numbers, operators and functions."
        )

    def _feature(self, name: str) -> ast.expr:
        self.names.add(name)
        return ast.Name(name)

    def _call(self, node: ast.Call, depth: int) -> ast.expr:
        name = ast.unparse(node.func)
        if name not in FUNCTIONS:
            raise ValueError(f"`{name:.80}` is not a formula function: {suggestion(name, FUNCTIONS)}")
        parameters = FUNCTIONS[name].split()
        fewest = sum(not one.endswith(("?", "...")) for one in parameters)
        if node.keywords or len(node.args) < fewest or (len(node.args) > len(parameters) and "..." not in parameters):
            listed = ", ".join(f"[{one[:-1]}]" if one.endswith("?") else one for one in parameters)
            raise ValueError(f"`{name}` takes these arguments, in order and without their names: {name}({listed})")
        if name == "feature":
            if not _is_text(node.args[0]):
                raise ValueError('`feature` takes a name in quotes, as in `feature("odd name")`')
            return self._feature(ast.literal_eval(node.args[0]))
        self.functions.add(name)
        if name == "forward":
            return ast.Call(ast.Name(name), [self.value(node.args[0], depth + 1), *self._robot(*node.args[1:])], [])
        arguments = [
            _rotation_form(argument) if parameter.endswith("form") else self.value(argument, depth + 1)
            for argument, parameter in zip(node.args, itertools.chain(parameters, itertools.repeat("")), strict=False)
        ]
        return ast.Call(ast.Name(name), arguments, [])

    def _robot(self, file: ast.expr, link: ast.expr, names: ast.expr | None = None) -> list[ast.expr]:
        """Returns the constant arguments of `forward`."""
        if not (_is_text(file) and _is_text(link)):
            raise ValueError('`forward` takes a file and a link in quotes, as in `forward(x, "arm.urdf", "tool0")`')
        self.links.add((ast.literal_eval(file), ast.literal_eval(link)))
        if names is None:
            return [file, link]
        if not (isinstance(names, ast.List) and names.elts and all(map(_is_text, names.elts))):
            raise ValueError('the last argument of `forward` names each channel\'s joint, as in `["pan", "lift"]`')
        return [file, link, ast.Constant(ast.literal_eval(names))]


def _rotation_form(node: ast.expr) -> ast.expr:
    if not (_is_text(node) and ast.literal_eval(node) in (*OTHER_FORMS, *EULER_FORMS)):
        forms = ", ".join(f'"{form}"' for form in OTHER_FORMS)
        raise ValueError(
            f"{ast.unparse(node):.80} is not a rotation form. The forms are {forms}, and Euler angles in radians, "
            'such as "euler_extrinsic_xyz" (about fixed axes) or "euler_intrinsic_zyx" (about the turning axes).'
        )
    return node


def _channels(node: ast.expr) -> ast.expr:
    """Converts a subscript to a constant: a slice, or a tuple of positions and names."""
    try:
        if isinstance(node, ast.Slice):
            bounds = [part and ast.literal_eval(part) for part in (node.lower, node.upper, node.step)]
            if all(bound is None or type(bound) is int for bound in bounds) and bounds[2] != 0:
                return ast.Constant(slice(*bounds))  # type: ignore[arg-type]
        elif not isinstance(node, ast.Tuple):
            chosen = tuple(map(ast.literal_eval, node.elts if isinstance(node, ast.List) else [node]))
            if chosen and all(type(one) in (int, str) for one in chosen):
                return ast.Constant(chosen)  # type: ignore[arg-type]
    except (ValueError, TypeError):
        pass
    raise ValueError(f'`[{ast.unparse(node):.80}]` selects no channels. Write x[0], x[0:6], x["a"] or x[["a", "b"]].')
