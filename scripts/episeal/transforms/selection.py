"""`episodes`, `exclude_episodes`, `min_frames` and `where`: why an episode is left out."""

import ast
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
from simpleeval import DEFAULT_OPERATORS, EvalWithCompoundTypes

from episeal.model.episode import Episode, Recording
from episeal.model.layout import Layout
from episeal.model.measures import Measures
from episeal.model.record import BY_NUMBER
from episeal.ops import Selection
from episeal.recipe.conditions import Clause
from episeal.statistics.motion import Signals, motion_of

# As floats, since NumPy's True + True is True.
ARITHMETIC = {ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide}
OPERATORS = DEFAULT_OPERATORS | {node: partial(function, dtype=float) for node, function in ARITHMETIC.items()}


def _first_unmet(clauses: list[Clause], names: dict[str, Any]) -> str | None:
    evaluator = EvalWithCompoundTypes(OPERATORS, {}, names)
    with np.errstate(all="ignore"):
        unmet = next((one for one in clauses if not evaluator.eval("", previously_parsed=one.tree)), None)
    return unmet and f"the recipe's `where` needs {unmet.text}"


def _wanted(numbers: Iterable[int], selection: Selection) -> list[int]:
    chosen, excluded = selection.chosen, selection.excluded
    return [number for number in numbers if (chosen is None or number in chosen) and number not in excluded]


def unmet_by_labels(numbers: Iterable[int], selection: Selection) -> dict[int, str]:
    """Return the episodes that fail `where` by their labels, which are known before an episode is read."""
    clauses = [clause for clause in selection.clauses if clause.names == clause.labels]
    judged = _wanted(numbers, selection) if clauses else []
    reasons = {number: _first_unmet(clauses, selection.sheet.labels_of(number)) for number in judged}
    return {number: reason for number, reason in reasons.items() if reason}


def unwanted_episodes(recording: Recording, selection: Selection) -> dict[int, str]:
    """Return the episodes that are left out before reading, each with its reason. Faults in them do no harm."""
    numbers = recording.lengths.keys()
    by_number = dict.fromkeys(sorted(numbers - _wanted(numbers, selection)), BY_NUMBER)
    return by_number | unmet_by_labels(numbers, selection) | recording.filtered


def unmet_condition(episode: Episode, layout: Layout, selection: Selection) -> str | None:
    """Return why a transformed episode fails `where`, if it does. A missing measure is NaN, which equals nothing."""
    if not (clauses := [one for one in selection.clauses if one.names != one.labels]):
        return None
    names = {"frames": episode.frames, "seconds": episode.frames / layout.fps, "tasks": episode.tasks}
    if any(one.names.intersection(Measures._fields) for one in clauses):
        with np.errstate(all="ignore"):  # values that are not finite are reported later
            measures = motion_of(episode, Signals.of(layout), layout.fps).measures
        names |= {name: np.nan if value is None else value for name, value in measures._asdict().items()}
    return _first_unmet(
        clauses, names | {"task": " | ".join(episode.tasks)} | selection.sheet.labels_of(episode.number)
    )


def short_episodes(lengths: dict[int, int | None], selection: Selection) -> dict[int, str]:
    """Return the episodes below `min_frames`. Without that setting, an episode with no rows is a fault."""
    least = selection.min_frames
    short = (number for number, frames in lengths.items() if least > 1 and frames is not None and frames < least)
    return dict.fromkeys(short, f"it has fewer than {least} frames, the recipe's `min_frames`")
