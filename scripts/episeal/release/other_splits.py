"""Tells of episodes that one dataset of a project trains on, and another holds out.

Variants are made to be compared, but a seed, a `where` or a dropped feature can give each its own splits. No release
may depend on another dataset, so this is only said in the terminal.
"""

import csv
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from episeal.model.findings import counted, first_lines, some
from episeal.model.source_fingerprint import checksum_in
from episeal.recipe.splits import TRAIN
from episeal.release.provenance import EPISODES
from episeal.storage.results import Results

REMEDY = (
    "  Do not score a policy on episodes that it was trained on. For the same splits in each dataset, keep one `seed`, "
    "and vary `take_seed`. If they still differ, name them by `records`, or in the review sheet."
)


class _Sides:
    """A release's episode ids, by the checksum of their source episode."""

    def __init__(self, release: Path) -> None:
        self.trained: dict[str, str] = {}
        self.held_out: dict[str, str] = {}
        # Another dataset may be unbuilt, damaged, or pruned at this moment.
        with suppress(OSError, ValueError, csv.Error), (release / EPISODES).open(newline="", encoding="utf-8") as file:
            for row in csv.DictReader(file):
                if row.get("status") == "included" and row.get("fingerprint"):
                    side = self.trained if (row.get("split") or TRAIN) == TRAIN else self.held_out
                    side[checksum_in(row["fingerprint"])] = row["episode_id"]


def _has_splits(results: Results) -> bool:
    return os.path.isdir(results.link / "meta/splits")  # noqa: PTH112 (another user may forbid looking)


def _crossings(results: Results) -> Iterator[str]:
    if not (others := [other for other in results.others() if _has_splits(results) or _has_splits(other)]):
        return
    own = _Sides(results.link)
    for other in others:
        theirs = _Sides(other.link)
        if ids := [name for checksum, name in own.trained.items() if checksum in theirs.held_out]:
            yield f"It trains on {counted(len(ids), 'episode')} that {other.name} holds out: {some(ids)}"
        if ids := [name for checksum, name in own.held_out.items() if checksum in theirs.trained]:
            yield f"It holds out {counted(len(ids), 'episode')} that {other.name} trains on: {some(ids)}"


def against_other_datasets(results: Results) -> list[str]:
    """Returns the lines to add to a build's summary. It compares the current releases."""
    crossings = list(_crossings(results))
    return [*first_lines(crossings), REMEDY] if crossings else []
