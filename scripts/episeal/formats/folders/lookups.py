"""An episode's task, subtasks, labels and split, from its files and from the wildcards of their names."""

import math
from collections.abc import Iterator
from typing import Literal

from episeal.formats.folders.episode_files import AbsentFileError, EpisodeFiles
from episeal.formats.folders.fields import AbsentFieldError
from episeal.formats.segments import subtasks_in
from episeal.model.codes import Code
from episeal.model.findings import BadInputError, QuotingError
from episeal.model.patterns import TASK, filled
from episeal.model.recipe_lines import EXAMPLE_TASK, recipe_line
from episeal.model.subtasks import Subtasks
from episeal.recipe.files import Lookup
from episeal.recipe.labels import Label
from episeal.recipe.subtask_origin import SubtaskOrigin
from episeal.storage import files

LONGEST_VALUE = 10_000


def look_up(lookup: Lookup, own: EpisodeFiles) -> Label | None:
    """Return the value, or None if it is blank, or is optional and absent."""
    try:
        name = own.one(lookup.file)
        field = filled(lookup.field or "", own.values)
        value = own.open(name).value(field) if field else files.read_text(own.root, name)
    except (AbsentFileError, AbsentFieldError):
        if lookup.optional:
            return None
        raise
    # A table repeats an episode's value in each row.
    while isinstance(value, list) and all(entry == value[0] for entry in value):
        value = value[0] if value else None
    what = f"`{field}`" if field else "the file"
    if isinstance(value, list | dict) or len(str(value)) > LONGEST_VALUE:
        example = f"{field}[0]" if isinstance(value, list) else "task"
        message = f"{what} is not one short value: {value!s:.80}"
        raise QuotingError(Code.FEATURE_CONFLICT, message, name, f"Choose one with `field`, as in `{example}`.")
    if isinstance(value, str) and value.strip() in lookup.placeholders:
        message = f"{what} is only the recorder's placeholder, {value.strip()!r}"
        remedy = f"Give the source its true task, as in {recipe_line('task', EXAMPLE_TASK)}, or correct the file."
        raise BadInputError(Code.TASKS_UNKNOWN, message, name, remedy)
    if isinstance(value, str):
        return value.strip() or None
    return None if isinstance(value, float) and math.isnan(value) else value


def subtasks_of(origin: SubtaskOrigin | Literal[False] | None, own: EpisodeFiles) -> Subtasks:
    if not (origin and origin.file):
        return ()
    try:
        name = own.one(origin.file)
        field = filled(origin.field or "", own.values)
        is_text = not field and name.lower().endswith(".txt")
        value = files.read_text(own.root, name) if is_text else own.open(name).value(field)
    except (AbsentFileError, AbsentFieldError):
        if origin.optional:
            return ()
        raise
    return subtasks_in(value, f"`{field}`" if field else "the file", name)


def labels_in(own: EpisodeFiles, lookups: dict[str, Lookup]) -> Iterator[tuple[str, Label]]:
    """Yield the labels that are not blank. Each label also becomes a wildcard of those files."""
    for name, lookup in lookups.items():
        value = look_up(lookup, own)
        own.values[name] = "" if value is None else str(value)
        if value is not None:
            yield name, value


def task_of(given: str | Lookup | None, own: EpisodeFiles, remedy: str | None = None) -> str | None:
    """A text may have wildcards. Without a `task`, the wildcard or label of that name gives it.

    `remedy` is a layout's, for a task that is not where it should be.
    """
    if isinstance(given, Lookup):
        try:
            found = look_up(given, own)
        except (AbsentFileError, AbsentFieldError) as absent:
            absent.remedy = remedy or absent.remedy
            raise
        return None if found is None else str(found)
    return filled(given, own.values) if given else own.values.get(TASK)
