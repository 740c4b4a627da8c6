"""Checks a record's images and their timestamps against the field's time axis."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from episeal.model.codes import Code
from episeal.model.findings import BadInputError, Findings
from episeal.packs.fields.source import FieldSource
from episeal.recipe.packs import Quantisation
from episeal.storage import files
from episeal.video.images import read_picture

SYNCHRONISATION = "visual/synchronization.json"
USUAL_KEYS = ("timestamps_s", "timestamp_s", "times_s", "time_s", "timestamps", "timestamp", "times", "time")


def views_of(source: FieldSource) -> dict[str, list[str]]:
    views: dict[str, list[str]] = {}
    for name in source.others:
        parts = name.split("/")
        if len(parts) == 3 and parts[0] == "visual" and name.lower().endswith((".png", ".jpg", ".jpeg")):
            views.setdefault(parts[1], []).append(name)
    return views


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _time_lists(content: Any, keys: tuple[str, ...]) -> Iterator[list[Any]]:
    """Yields the timestamp lists under any of the keys: given as a list, or as one value in each entry of a list."""
    if isinstance(content, dict):
        for key, value in content.items():
            if key in keys and isinstance(value, list) and all(map(_is_number, value)):
                yield value
            elif key in keys and isinstance(value, dict):
                yield from _time_lists(value, tuple(value))
            elif key != "annotations":  # these may be at any time
                yield from _time_lists(value, keys)
    elif isinstance(content, list) and content and all(isinstance(entry, dict) for entry in content):
        if key := next((key for key in keys if all(_is_number(entry.get(key)) for entry in content)), None):
            yield [entry[key] for entry in content]
        else:
            for entry in content:
                yield from _time_lists(entry, keys)


def check_pictures(source: FieldSource, quantisation: Quantisation, findings: Findings) -> bool | None:
    """Checks the images. Returns whether their timestamps were found, and so are exact, or None without images."""
    views, steps = views_of(source), source.field.shape[0]
    for view, names in views.items():
        if len(names) != steps:
            raise BadInputError(
                Code.FIELD_PICTURES, f"the view has {len(names)} images for {steps} time steps", f"visual/{view}"
            )
        for name in names:
            try:
                read_picture(source.others[name].read_bytes(), rgb=False)
            except BadInputError as bad:
                raise BadInputError(bad.code, bad.message, name, Code.FIELD_PICTURES.remedy) from bad
    if not views:
        return None
    keys = (quantisation.picture_times,) if quantisation.picture_times else (*list(source.axes)[:1], *USUAL_KEYS)
    listed = files.read_json(source.root, SYNCHRONISATION) if SYNCHRONISATION in source.others else None
    found = list(_time_lists(listed, keys)) if source.axes else []
    if not found:
        findings.add(
            Code.FIELD_UNTIMED, "the images were counted, but their timestamps were not checked", file=SYNCHRONISATION
        )
        return False
    axis = source.values(next(iter(source.axes.values())))
    for times in found:
        # With one entry per image, each timestamp repeats, either view by view or step by step.
        orders = [axis] if len(times) != steps * len(views) else [np.tile(axis, len(views)), axis.repeat(len(views))]
        if len(times) != len(orders[0]):
            raise BadInputError(
                Code.FIELD_PICTURES, f"the file lists {len(times)} timestamps for {steps} time steps", SYNCHRONISATION
            )
        given = np.array(times, axis.dtype if axis.dtype.kind == "f" else float)
        wrong, expected = min(
            ((np.flatnonzero(given != order), order) for order in orders), key=lambda pair: len(pair[0])
        )
        if len(wrong):
            message = f"image {wrong[0]} is at {times[wrong[0]]}, but the field's step is at {expected[wrong[0]]}"
            raise BadInputError(Code.FIELD_PICTURES, message, SYNCHRONISATION)
    return True
