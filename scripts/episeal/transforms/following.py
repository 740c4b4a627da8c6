"""Keeps meta/modality.json true when features are replaced or dropped."""

import copy
from collections.abc import Set
from dataclasses import replace
from typing import Any

from episeal.formats.lerobot import modality
from episeal.model.codes import Code
from episeal.model.episode import Recording
from episeal.model.findings import Findings
from episeal.transforms.formulas.values import Channel

POSITION_KEYS = {"start", "end", "original_key"}


def with_modality_of(
    recording: Recording,
    results: dict[str, list[Channel]],
    findings: Findings,
    dropped: Set[str],
    helpers: Set[str] = frozenset(),
) -> Recording:
    """Move each group of a replaced or dropped feature to the new feature that has its channels.

    If a replaced feature's group cannot move, the whole file is left out, since a partial one would mislead a trainer.
    `helpers` are the results that will be dropped too.
    """
    if "modality" not in recording.documents:
        return recording
    documents = copy.deepcopy(recording.documents)
    for section, group, feature, entry in modality.entries(documents["modality"]):
        if feature not in results and feature not in dropped:
            continue
        candidates = [feature] if feature in results else [name for name in results if name not in helpers]
        if not any(_move(entry, feature, name, results[name]) for name in candidates) and feature in results:
            message = (
                f"modality.json is left out, as {section}.{group} describes channels that `{feature}` no longer has"
            )
            remedy = "GR00T needs one. Write it for a copy of the release, or give the new feature another name."
            findings.add(Code.INFO_MODALITY, message, remedy=remedy)
            del documents["modality"]
            break
    return replace(recording, documents=documents)


def _move(entry: dict[str, Any], old: str, new: str, channels: list[Channel]) -> bool:
    start, end, origins = entry.get("start"), entry.get("end"), [channel.origin for channel in channels]
    if not (isinstance(start, int) and isinstance(end, int) and (old, start) in origins):
        return False
    first = origins.index((old, start))
    group = channels[first : first + end - start]
    if len(group) != end - start or any(one.origin != (old, place) for place, one in enumerate(group, start)):
        return False
    # Keys such as `range` and `rotation_type` say what the values are.
    if entry.keys() - POSITION_KEYS and any(channel.is_changed for channel in group):
        return False
    entry.update(start=first, end=first + len(group), **({} if new == old else {"original_key": new}))
    return True
