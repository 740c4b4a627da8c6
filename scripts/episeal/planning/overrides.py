"""Each record's own settings: its source's, with `per_record` and the review sheet on top."""

import fnmatch
from pathlib import Path
from typing import Any

from episeal.model.findings import UserError
from episeal.model.names import suggestion
from episeal.planning.discovery import Discovery
from episeal.recipe.dataset import Dataset
from episeal.recipe.review_sheet import read_review
from episeal.recipe.source import Source


def _matches(record_id: str, pattern: str) -> bool:
    return record_id == pattern or fnmatch.fnmatchcase(record_id, pattern)


def _on_top(source: Source, changes: dict[str, Any]) -> Source:
    """Mappings and the lists of what to leave out add up. Other keys replace."""
    merged = {}
    for key, value in changes.items():
        below = getattr(source, key)
        if isinstance(value, dict):
            value = below | value
        elif key in ("drop_features", "exclude_episodes"):
            value = sorted({*below, *value})
        merged[key] = value
    return source.model_copy(update=merged)


def sources_with_overrides(dataset: Dataset, discovery: Discovery) -> dict[str, Source]:
    """By record id, for the records whose settings are not just their source's."""
    known = {found.id for found in discovery.found} | set(discovery.excluded)
    for source in dataset.sources:
        for pattern in source.per_record:
            if pattern not in known and not any(_matches(record_id, pattern) for record_id in known):
                hint = suggestion(pattern, sorted(known)[:50])
                raise UserError(f"{dataset.name}: `per_record` has `{pattern}`, which is no record: {hint}")
    review = read_review(Path(dataset.review).expanduser(), known) if dataset.review else {}
    tailored = {}
    for found in discovery.found:
        source = dataset.sources[found.source]
        layers = [
            shaping.model_dump(exclude_defaults=True)
            for pattern, shaping in source.per_record.items()
            if _matches(found.id, pattern)
        ]
        if verdicts := sorted(review.get(found.id, {}).items()):
            relabel = {number: verdict.task for number, verdict in verdicts if verdict.task}
            layers.append(
                {"relabel": relabel, "exclude_episodes": [number for number, verdict in verdicts if not verdict.keep]}
            )
        for layer in layers:
            tailored[found.id] = source = _on_top(source, layer).model_copy(update={"per_record": {}})
    return tailored
