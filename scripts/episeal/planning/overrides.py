"""Each record's own settings: its source's, with `per_record` and the review sheet on top."""

import fnmatch
import functools
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from episeal.model.names import suggestion
from episeal.planning.discovery import Discovery
from episeal.recipe.dataset import Dataset
from episeal.recipe.mistakes import Mistake
from episeal.recipe.pictures import PICTURE_KEYS
from episeal.recipe.review_sheet import Decision
from episeal.recipe.source import Source


def _on_top(source: Source, changes: dict[str, Any]) -> Source:
    """Mappings and the lists of what to leave out add up. Other keys replace."""
    merged = {}
    for key, value in changes.items():
        below = getattr(source, key)
        if key in PICTURE_KEYS:  # the first glob wins, so the record's own come first
            is_replaced = [name for pattern in value for name in fnmatch.filter(below, pattern)]
            value = value | {name: entry for name, entry in below.items() if name not in (*value, *is_replaced)}
        elif key == "derive":  # a record's corrections come before the formulas that all records share
            value = {name: derived for name, derived in value.items() if name not in below} | below | value
        elif isinstance(value, dict):
            value = below | value
        elif key in ("drop_features", "exclude_episodes"):
            value = sorted({*below, *value})
        merged[key] = value
    return source.model_copy(update=merged)


def per_record_mistakes(dataset: Dataset, discovery: Discovery) -> Iterator[Mistake]:
    ids: dict[int, dict[str, None]] = defaultdict(dict)
    for record_id, position in [*((found.id, found.source) for found in discovery.found), *discovery.excluded]:
        ids[position][record_id] = None
    for position, source in enumerate(dataset.sources):
        used = {pattern for name in ids[position] if source.per_record for pattern in source.overrides_of(name)}
        for pattern in source.per_record:
            if pattern not in used:
                owner = next(
                    (other for other in ids for name in ids[other] if pattern in source.overrides_of(name)), None
                )
                cause = (
                    f"which is no record: {suggestion(pattern, ids[position])}"
                    if owner is None
                    else f"which is a record of the source `{dataset.sources[owner].path}`. Move it there."
                )
                yield Mistake(("sources", position, "per_record", pattern), f"`per_record` has `{pattern}`, {cause}")


def with_overrides(source: Source, record_id: str, decisions: dict[int, Decision]) -> Source | None:
    """None for a record whose settings are just its source's."""
    layers = [
        {key: getattr(shaping, key) for key in shaping.given} for shaping in source.overrides_of(record_id).values()
    ]
    if ordered := sorted(decisions.items()):
        relabel = {
            number: decision.task for number, decision in ordered if decision.task and decision.keep is not False
        }
        dropped = [number for number, decision in ordered if decision.keep is False]
        layers.append({"relabel": relabel, "exclude_episodes": dropped})
    return functools.reduce(_on_top, layers, source).model_copy(update={"per_record": {}}) if layers else None
