"""`episodes`, `exclude_episodes`, `min_frames` and `where`: why an episode is left out."""

import ast
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from simpleeval import DEFAULT_OPERATORS, EvalWithCompoundTypes

from episeal.model.codes import Code
from episeal.model.episode import Episode, Recording
from episeal.model.episode_row import EpisodeRow
from episeal.model.episode_warnings import WARNINGS
from episeal.model.findings import BadInputError
from episeal.model.manifest import LABEL
from episeal.model.measures import Measures
from episeal.model.record import BY_NUMBER
from episeal.ops import Selection
from episeal.recipe.conditions import RECORD, Clause, kinds_needed
from episeal.recipe.labels import BLANKS, FromSheet, Label
from episeal.recipe.source_labels import label_for
from episeal.statistics.motion import Signals, motion_of

# As floats, since NumPy's True + True is True.
ARITHMETIC = {ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide}
OPERATORS = DEFAULT_OPERATORS | {node: partial(function, dtype=float) for node, function in ARITHMETIC.items()}


def _labels(clause: Clause, number: int, recording: Recording, sheet: FromSheet) -> dict[str, Label]:
    return _label_values(clause, number, sheet, recording.labels.get(number, {}), recording.unread_labels)


def _label_values(
    clause: Clause, number: int, sheet: FromSheet, given: Mapping[str, Any], unread: Collection[str] = ()
) -> dict[str, Label]:
    values = {}
    for name, needed in kinds_needed(clause).items():
        kind = sheet.kinds.get(name, needed) if needed == "text" else needed  # two labels compare as the sheet's do
        value = label_for(name, kind, number, sheet, given)
        if value is None and name.removeprefix(LABEL) in unread:
            raise BadInputError(Code.FEATURE_MISSING, f"`{name}` could not be read")
        values[name] = BLANKS[sheet.kinds.get(name, kind)] if value is None else value
    return values


def _unmet(clause: Clause, names: dict[str, Any]) -> str | None:
    with np.errstate(all="ignore"):
        holds = EvalWithCompoundTypes(OPERATORS, {}, names).eval("", previously_parsed=clause.tree)
    return None if holds else f"the recipe's `where` needs {clause.text}"


def _wanted(numbers: Iterable[int], selection: Selection) -> list[int]:
    chosen, excluded = selection.chosen, selection.excluded
    return [number for number in numbers if (chosen is None or number in chosen) and number not in excluded]


def unmet_by_labels(numbers: Collection[int], recording: Recording, selection: Selection) -> dict[int, str]:
    """Return the episodes that fail `where` by their labels, which are known before an episode is read."""
    reasons: dict[int, str] = {}
    for clause in (clause for clause in selection.clauses if clause.names == clause.labels):
        for number in _wanted(numbers, selection):
            with suppress(BadInputError):  # a label that cannot be judged is a fault, once its episode is read
                if number not in reasons and (
                    why := _unmet(clause, _labels(clause, number, recording, selection.sheet))
                ):
                    reasons[number] = why
    return reasons


def unwanted_episodes(recording: Recording, selection: Selection) -> dict[int, str]:
    """Return the episodes that are left out before reading, each with its reason. Faults in them do no harm."""
    numbers = recording.lengths.keys()
    by_number = dict.fromkeys(sorted(numbers - _wanted(numbers, selection)), BY_NUMBER)
    return by_number | unmet_by_labels(numbers, recording, selection) | recording.filtered


def _names(episode: Episode | EpisodeRow, fps: float, measures: Measures) -> dict[str, Any]:
    """A missing measure is NaN, which equals nothing."""
    return {
        "frames": episode.frames,
        "seconds": episode.frames / fps,
        "tasks": episode.tasks,
        "task": " | ".join(episode.tasks),
        **{name: np.nan if value is None else value for name, value in measures._asdict().items()},
    }


def unmet_condition(episode: Episode, recording: Recording, selection: Selection) -> str | None:
    """Return why a transformed episode fails `where`, if it does. Some clauses wait for the gate."""
    if not (clauses := selection.clauses):
        return None
    layout = recording.layout
    measures = Measures()
    if any(clause.names.intersection(Measures._fields) and not clause.waits_for_gate for clause in clauses):
        with np.errstate(all="ignore"):  # values that are not finite are reported later
            measures = motion_of(episode, Signals.of(layout), layout.fps).measures
    names = _names(episode, layout.fps, measures)
    for clause in clauses:
        labels = _labels(clause, episode.number, recording, selection.sheet)  # one that is unfit is a fault here
        if not clause.waits_for_gate and (why := _unmet(clause, names | labels)):
            return why
    return None


def unmet_at_gate(
    episode: EpisodeRow,
    fps: float,
    selection: Selection,
    *,
    record: str,
    labels: Mapping[str, Label],
    warnings: list[str],
) -> str | None:
    """Return why an episode fails a clause that waits for the gate, if it does. `labels` are its source's."""
    names = _names(episode, fps, episode.measures or Measures()) | {RECORD: record, WARNINGS: warnings}
    given = {name.removeprefix(LABEL): value for name, value in labels.items()}
    for clause in (clause for clause in selection.clauses if clause.waits_for_gate):
        if why := _unmet(clause, names | _label_values(clause, episode.number, selection.sheet, given)):
            return why
    return None


def short_episodes(lengths: dict[int, int | None], selection: Selection) -> dict[int, str]:
    """Return the episodes below `min_frames`. Without that setting, an episode with no rows is a fault."""
    least = selection.min_frames
    short = (number for number, frames in lengths.items() if least > 1 and frames is not None and frames < least)
    return dict.fromkeys(short, f"it has fewer than {least} frames, the recipe's `min_frames`")
