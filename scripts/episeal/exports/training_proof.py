"""Reads a trainer's statistics back, and tests them against the export's own frames.

It computes its own channel positions, chunks and sums, so that it does not repeat a mistake of the writing code.
"""

from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from episeal.assemble.check import open_release
from episeal.checks.claimed_statistics import Claims
from episeal.exports.descriptors import ChunkSettings
from episeal.formats.lerobot import paths
from episeal.formats.lerobot.paths import SPLIT
from episeal.model.codes import Code
from episeal.model.columns import to_numpy
from episeal.model.episode import Episode, Recording
from episeal.model.findings import Findings
from episeal.model.layout import Layout
from episeal.model.manifest import Manifest
from episeal.recipe import plugins
from episeal.recipe.descriptors import Exporter
from episeal.recipe.splits import TRAIN
from episeal.storage import files
from episeal.work.contract import Check, Examined

VALUES_AT_A_TIME = 2**18
SIX = ("mean", "std", "min", "max", "q01", "q99")


@dataclass(frozen=True)
class Entry:
    """One set of statistics to verify.

    The JSON `file` must hold the statistics `keys` under `path`, each with that `shape`. `values` yields the values of
    an episode that they describe. They describe all training episodes, or those among `episodes`.
    """

    file: str
    path: tuple[str, ...]
    keys: Sequence[str]
    shape: tuple[int, ...]
    values: Callable[[Episode], Iterator[NDArray[Any]]]
    episodes: Container[int] | None = None


Entries = Callable[[Recording, Any, dict[str, Any]], Iterator[Entry]]
"""Given the export, its settings and its manifest's payload, lists the statistics that one trainer reads."""


def column(name: str, episode: Episode) -> Iterator[NDArray[Any]]:
    yield episode.counters[name] if name in episode.counters else to_numpy(episode.rows[name])


def feature_entry(layout: Layout, name: str, keys: Sequence[str]) -> Entry:
    return Entry(paths.STATS, (name,), keys, (layout.all_features[name].shape[-1],), partial(column, name))


def chunk_values(
    commanded: NDArray[Any], measured: NDArray[Any], horizon: int, *, padded: bool
) -> Iterator[NDArray[Any]]:
    last, step = len(commanded) - 1, max(1, VALUES_AT_A_TIME // (horizon * commanded.shape[1]))
    starts = np.arange(last + 1 if padded else last + 2 - horizon)
    for first in range(0, len(starts), step):
        now = starts[first : first + step, None]
        yield commanded[np.minimum(now + np.arange(horizon), last)].astype(np.float64) - measured[now]


def named_chunks(
    layout: Layout, action: str, state: str, settings: ChunkSettings, episode: Episode, *, padded: bool
) -> Iterator[NDArray[Any]]:
    commanded = to_numpy(episode.rows[action])
    by_name = dict(zip(layout.features[state].channel_names, to_numpy(episode.rows[state]).T, strict=True))
    measured = [
        by_name[name] if name in settings.relative else np.zeros(episode.frames)
        for name in layout.features[action].channel_names
    ]
    return chunk_values(commanded, np.column_stack(measured), settings.chunk_length, padded=padded)


def training_episodes(recording: Recording) -> list[int]:
    if (recording.root / "meta/splits").is_dir():
        return sorted(files.read_json(recording.root, SPLIT.format(TRAIN)))
    return list(recording.lengths)


def trained_robots(recording: Recording) -> dict[str, set[int]]:
    """Return the episodes of each robot in the training episodes, or nothing unless there are several robots."""
    robots = files.read_json(recording.root, paths.ROBOTS)["robots"] if "robots" in recording.documents else {}
    if not all(map(paths.is_robot_name, robots)):
        raise ValueError("a robot's name is not one that episeal gives")
    training = set(training_episodes(recording))
    episodes = {name: set(robots[name]["episodes"]) for name in robots if len(robots) > 1}
    return {name: own for name, own in episodes.items() if not own.isdisjoint(training)}


def with_statistics(check_dataset: Check, entries: Entries) -> Check:
    """Return a check that runs `check_dataset`, and then verifies the trainer's statistics."""

    def check(root: Path, manifest: Manifest | None, findings: Findings, *, full: bool, threads: int) -> Examined:
        assert manifest
        examined = check_dataset(root, manifest, findings, full=full, threads=threads)
        recording = open_release(root, manifest.payload.get("labels"), Findings())
        exporter = plugins.needed(Exporter, manifest.payload["export"])
        with findings.catching():
            try:
                settings = exporter.settings.model_validate(manifest.payload["settings"])
                _judge(recording, list(entries(recording, settings, manifest.payload)), findings)
            except (LookupError, TypeError, ValueError) as error:
                message = f"the trainer's statistics do not fit the export's metadata ({error!s:.100})"
                findings.add(Code.STATS_WRONG, message, file="meta")
        examined.checked.append("the trainer's statistics of numeric features against the training episodes' frames")
        return examined

    return check


def _claims(root: Path, entry: Entry) -> Claims | None:
    stored = files.read_json(root, entry.file)
    try:
        for step in entry.path:
            stored = stored[step]
        arrays = {key: np.array(stored[key], np.float64) for key in entry.keys}
    except (LookupError, TypeError, ValueError):
        return None
    return Claims(arrays) if all(one.shape == entry.shape for key, one in arrays.items() if key != "count") else None


def _judge(recording: Recording, entries: list[Entry], findings: Findings) -> None:
    assert recording.some_episodes
    claimed = []
    for entry in entries:
        if claims := _claims(recording.root, entry):
            claimed.append((entry, claims))
        else:
            message = f"`{entry.path[-1]}` needs {', '.join(entry.keys)}, each of shape {list(entry.shape)}"
            findings.add(Code.STATS_WRONG, message, file=entry.file)
    for episode in recording.some_episodes(training_episodes(recording)):
        for entry, claims in claimed:
            if entry.episodes is None or episode.number in entry.episodes:
                for values in entry.values(episode):
                    claims.add(values)
    for entry, claims in claimed:
        if wrong := list(claims.wrong()):
            message = (
                f"these statistics of `{entry.path[-1]}` do not describe the training episodes: {', '.join(wrong)}"
            )
            findings.add(Code.STATS_WRONG, message, file=entry.file)


def require_relative(listed: Sequence[bool], channels: Sequence[str], settings: ChunkSettings) -> None:
    """Raise unless the card tells a trainer to make just the channels relative that the statistics describe so."""
    if list(listed) != [name in settings.relative for name in channels]:
        raise ValueError("the card's relative channels are not those of `relative`")
