"""What a release says about itself: the content of `provenance/manifest.json`."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, Field

from episeal.model.findings import Finding, counted
from episeal.model.lazy import LazyList
from episeal.model.record import EpisodeOutcome
from episeal.model.scores import is_score_file, scored_as

FeatureProof = Literal["copied", "cast", "moved", "encoded", "computed"]
"""What was done to a feature, from the strongest proof to none."""

PROOF_MEANINGS: dict[FeatureProof, str] = {
    "copied": "It equals its source, bit for bit.",
    "cast": "It equals its source after a change of type.",
    "moved": "Values of rows that were cut or repeated were moved or summed, and then compared with its source.",
    "encoded": "It was decoded again, and compared with its source.",
    "computed": "It was worked out from the source, and is not proved.",
}
EPISODE_COLUMNS = ["episode_id", "record", "source_episode", "status", "episode_index", "frames", "tasks", "reason"]
DUPLICATE_OF = "it is a duplicate of"
LABEL = "label."
FIRST_FRAME, LAST_FRAME = "first_source_frame", "last_source_frame"
KEPT_RANGES = "kept_ranges"  # in an episode's notes, with `pauses`: the first and last source frame of each run of rows


def weakest(words: Iterable[FeatureProof]) -> FeatureProof:
    return max(words, key=list(PROOF_MEANINGS).index)


def episode_id(record: str, number: int) -> str:
    return f"{record}#{number}"


class About(BaseModel):
    """What the recipe says about a dataset for its readers."""

    description: str | None = None
    license: str | None = None
    authors: list[str] = []
    citation: str | None = None


class Fingerprint(BaseModel, frozen=True):
    """Checksums of an episode that renumbering does not change. `pictures` is keyed by camera."""

    rows: str
    tasks: str = ""
    pictures: dict[str, str] = {}


class Shipped(BaseModel):
    """An episode of the release. `details` become further columns of episodes.csv."""

    index: int
    record: str
    number: int
    frames: int
    tasks: list[str] = []
    fingerprint: Fingerprint
    details: dict[str, Any] = {}
    origin: dict[str, Any] = {}

    @property
    def id(self) -> str:
        return episode_id(self.record, self.number)


class Stretch(NamedTuple):
    """Neighbouring episodes of a release. `identity` changes with their content, and is known without loading them."""

    identity: str
    load: Callable[[], Sequence[Shipped]]


class InStretches(LazyList[Shipped]):
    """A release's episodes, which can also be taken a stretch at a time."""

    def __init__(self, length: int, episode: Callable[[int], Shipped], stretches: list[Stretch]) -> None:
        super().__init__(length, episode)
        self.stretches = stretches


class FileHash(BaseModel):
    sha256: str
    bytes: int


class SourceEntry(BaseModel):
    """One record. `files` are the source's that were used, and `not_published` counts its other files and attributes.

    Format version 1 listed all files, and named the unused ones in `not_carried`.
    """

    id: str
    status: str
    repo_id: str | None
    revision: str | None
    license: str | None
    origin: dict[str, Any]
    episodes: list[EpisodeOutcome]
    files: dict[str, FileHash]
    not_published: dict[str, int] = {}
    not_carried: list[str] = Field([], exclude_if=lambda names: not names)


class Manifest(BaseModel):
    """The manifest of a release.

    `files` lists all files except those that describe the release. `made_by` names the record that wrote each file, if
    one did. The content of `payload` depends on the dataset's kind.

    The three sequences may be lazy. Set them with `model_copy`, since validation would load them.
    """

    format_version: Literal[1, 2] = 2
    name: str
    kind: str
    repo_id: str | None
    date: str | None
    about: About
    libraries: dict[str, str]
    payload: dict[str, Any]
    sources: Sequence[SourceEntry] = ()
    excluded: list[str]
    findings: Sequence[Finding] = ()
    episodes: Sequence[Shipped] = ()
    files: dict[str, FileHash]
    made_by: dict[str, str]

    @property
    def score_files(self) -> list[str]:
        return list(filter(is_score_file, self.files))

    @property
    def loading_name(self) -> str:
        """The name by which to open it with lerobot. Only its scores depend on that."""
        return scored_as(self.repo_id if self.score_files else None, self.name)

    @property
    def has_only_what_was_chosen(self) -> bool:
        """Version 1 published its sources' attributes, and could keep left-out pictures in its video files."""
        return self.format_version > 1


class _Essence(NamedTuple):
    """What is compared of an episode. Hashes keep it small, as a release can have a million episodes."""

    rows: int
    pictures: int
    tasks: int
    task_of_each_row: int  # this also changes with the number of rows
    frames: int
    episode_index: int
    split: str | None
    labels: int

    @classmethod
    def of(cls, episode: Shipped) -> "_Essence":
        found = episode.fingerprint
        pictures = hash(frozenset(found.pictures.items()))
        tasks, split = hash(frozenset(episode.tasks)), episode.details.get("split")
        labels = {key: value for key, value in episode.details.items() if key.startswith(LABEL) and value is not None}
        of_labels = hash(json.dumps(labels, sort_keys=True))
        return cls(
            hash(found.rows), pictures, tasks, hash(found.tasks), episode.frames, episode.index, split, of_labels
        )


def _earlier_ids(old: dict[str, _Essence], new: dict[str, _Essence], moved: Mapping[str, str]) -> dict[str, str]:
    """Return the id that each episode had before. Its rows come first, as a source may renumber its episodes."""
    earlier = {name: name for name in new if name in old and old[name].rows == new[name].rows}
    by_rows = {essence.rows: name for name, essence in old.items() if name not in earlier}
    for name, essence in new.items():
        if name not in earlier and essence.rows in by_rows:
            earlier[name] = by_rows.pop(essence.rows)
    unpaired = old.keys() - earlier.values()
    earlier |= {name: was for name, was in moved.items() if name in new and name not in earlier and was in unpaired}
    unpaired.difference_update(earlier.values())
    return earlier | {name: name for name in new if name not in earlier and name in unpaired}


class Changes(NamedTuple):
    """Episode ids, by what happened to them between two releases. `removed` has the ids of the earlier one.

    `changed_indices` has the `episode_index` in both releases of each episode that is `changed`.
    """

    added: list[str]
    removed: list[str]
    changed: list[str]
    relabelled: list[str]
    renumbered: list[str]
    resplit: list[str]
    with_other_labels: list[str]
    changed_indices: list[tuple[int, int]]

    @classmethod
    def between(
        cls, before: Iterable[Shipped], after: Iterable[Shipped], moved: Mapping[str, str] | None = None
    ) -> "Changes":
        """`moved` has the earlier id of each episode that is known to have another one now."""
        old = {episode.id: _Essence.of(episode) for episode in before}
        new = {episode.id: _Essence.of(episode) for episode in after}
        earlier_ids = _earlier_ids(old, new, moved or {})
        changes = cls([], [], [], [], [], [], [], [])
        for name, now in new.items():
            if name not in earlier_ids:
                changes.added.append(name)
                continue
            was = old.pop(earlier_ids[name])
            if (was.rows, was.pictures) != (now.rows, now.pictures):
                changes.changed.append(name)
                changes.changed_indices.append((was.episode_index, now.episode_index))
            if was.tasks != now.tasks or (was.frames == now.frames and was.task_of_each_row != now.task_of_each_row):
                changes.relabelled.append(name)
            if was.episode_index != now.episode_index or earlier_ids[name] != name:
                changes.renumbered.append(name)
            if (was.split or "train") != (now.split or "train"):  # without splits, all is trained on
                changes.resplit.append(name)
            if was.labels != now.labels:
                changes.with_other_labels.append(name)
        return changes._replace(removed=list(old))

    def __str__(self) -> str:
        others = [f"{len(getattr(self, how)):,} {how}" for how in ("removed", "changed", "relabelled", "renumbered")]
        moved = [f"{len(self.resplit):,} in another split"] if self.resplit else []
        labelled = [f"{len(self.with_other_labels):,} with other labels"] if self.with_other_labels else []
        return ", ".join([f"{counted(len(self.added), 'episode')} added", *others, *moved, *labelled])
