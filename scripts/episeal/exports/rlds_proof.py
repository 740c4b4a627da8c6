"""Reads an RLDS export back and checks its fingerprints. Before sealing, it is also compared with the release."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from episeal.checks.expected_pictures import ExpectedPictures, released_pictures
from episeal.checks.windows import VideoFiles
from episeal.exports.contract import Export
from episeal.exports.rlds_keys import DESCRIPTION, FIRST, INDEX, LAST, ORIGIN, TASK, TERMINAL, Keys, folder_of, split_of
from episeal.formats.rlds import values
from episeal.formats.rlds.example import Example, Values
from episeal.formats.rlds.features import Leaf, read_leaves
from episeal.formats.rlds.folder import FEATURES, INFO, Shard, read_shards
from episeal.formats.rlds.records import Records
from episeal.model.codes import Code
from episeal.model.columns import to_numpy
from episeal.model.episode import Episode, Recording
from episeal.model.findings import BadInputError, Findings
from episeal.model.layout import TASK_COLUMN
from episeal.model.manifest import Fingerprint, Manifest, Shipped
from episeal.model.record import digest_of
from episeal.runtime.parallel import in_order
from episeal.runtime.progress import with_progress
from episeal.storage import files
from episeal.video.compare import compare
from episeal.video.images import read_picture
from episeal.work.contract import Examined

CHECKED = [
    "each record's checksums, and each shard's length",
    "each episode's split, values, tasks and images against the fingerprints that were sealed",
]


def _digest(steps: Values) -> str:
    if not isinstance(steps, list):
        return hashlib.sha256(steps.tobytes()).hexdigest()
    return digest_of([hashlib.sha256(step).hexdigest() for step in steps])


def fingerprint_of(lists: Mapping[str, Values], leaves: list[Leaf]) -> Fingerprint:
    """Return a record's fingerprint. Sealed exports store it, so this formula must not change."""
    digests = {leaf: digest_of([leaf.dtype, leaf.shape, _digest(lists[leaf.key])]) for leaf in leaves}
    return Fingerprint(
        rows=digest_of({leaf.key: one for leaf, one in digests.items() if leaf.kind != "image" and leaf != TASK}),
        tasks=digests.get(TASK, ""),
        pictures={leaf.path: one for leaf, one in digests.items() if leaf.kind == "image"},
    )


class _Place(NamedTuple):
    shipped: Shipped
    shard: Shard
    position: int
    records: Records


class _Opened:
    """An export, opened through its own dataset_info.json and features.json as a loader would open it."""

    def __init__(self, root: Path, manifest: Manifest, findings: Findings) -> None:
        self._manifest, self._findings, self._folder = manifest, findings, folder_of(manifest)
        self._root = root / self._folder
        self._shards, self.leaves = read_shards(self._root), read_leaves(self._root)
        if unfit := next((leaf for leaf in self.leaves if leaf.unfit or -1 in leaf.shape), None):
            raise BadInputError(Code.PROOF_ROWS, f"`{unfit.path}` is not as episeal wrote it", self.name(FEATURES))
        stated, wanted = Counter[str](), Counter(map(split_of, manifest.episodes))
        for shard in self._shards:
            stated[shard.split] += len(shard.episodes)
        if stated != wanted:
            message = f"its splits have {dict(stated)} episodes, and the release's {dict(wanted)}"
            raise BadInputError(Code.PROOF_ROWS, message, self.name(INFO))

    def name(self, file: str) -> str:
        return f"{self._folder}/{file}"

    def _of_split(self, split: str) -> Iterator[tuple[Shard, int, Records]]:
        for shard in (shard for shard in self._shards if shard.split == split):
            if (records := Records(self._root, shard)).has_more:
                self._findings.add(Code.PROOF_ROWS, "it has records that the release lacks", file=self.name(shard.file))
            yield from ((shard, position, records) for position in range(len(shard.episodes)))

    def places(self) -> Iterator[_Place]:
        """Yield the place of each episode's record, in the release's order. Each split keeps that order."""
        splits = {shard.split: self._of_split(shard.split) for shard in self._shards}
        return (_Place(shipped, *next(splits[split_of(shipped)])) for shipped in self._manifest.episodes)

    def read(self, place: _Place) -> dict[str, Values]:
        example = Example(place.records.read(place.position))
        lists = {leaf.key: values.stored(example, leaf) for leaf in self.leaves}
        found, sealed = fingerprint_of(lists, self.leaves), place.shipped.fingerprint
        if (found.rows, found.tasks) != (sealed.rows, sealed.tasks):
            raise BadInputError(Code.PROOF_ROWS, "its values or tasks are not those of the release")
        if found.pictures != sealed.pictures:
            raise BadInputError(Code.PROOF_PICTURES, "its images are not those of the release")
        return lists

    def faults(self, place: _Place, look: Callable[[dict[str, Values]], None]) -> Findings:
        """Read a record and `look` at its values. It may run in a thread, so it has findings of its own."""
        findings = Findings()
        try:
            look(self.read(place))
        except BadInputError as bad:
            findings.add(bad.code, bad.message, episode=place.shipped.index, file=self.name(place.shard.file))
        return findings

    def report(self, outcomes: Iterator[Findings]) -> dict[str, int]:
        """Collect each episode's findings, and return the counts of episodes and frames."""
        episodes = self._manifest.episodes
        for found in with_progress(outcomes, len(episodes), "RLDS episodes checked"):
            self._findings.extend(found)
        return {"episode": len(episodes), "frame": sum(shipped.frames for shipped in episodes)}


def check(root: Path, manifest: Manifest | None, findings: Findings, *, full: bool, threads: int) -> Examined:
    assert manifest
    opened, decoding = _Opened(root, manifest, findings), "that every image decodes"

    def decode(lists: dict[str, Values]) -> None:
        for leaf in (leaf for leaf in opened.leaves if leaf.kind == "image" and full):
            for _ in values.decoded(leaf, lists[leaf.key]):
                pass

    counts = opened.report(in_order(lambda place: opened.faults(place, decode), opened.places(), threads))
    return Examined(counts, [*CHECKED, decoding] if full else list(CHECKED), [] if full else [f"{decoding} (`--full`)"])


class _Original(NamedTuple):
    """An episode of the release, read without the writer's code."""

    episode: Episode
    videos: dict[str, ExpectedPictures]

    def images(self, camera: str, leaf: Leaf) -> Iterator[NDArray[Any]]:
        if camera in self.videos:
            return self.videos[camera].read()
        return (read_picture(cell["bytes"], rgb=leaf.shape[2] == 3) for cell in self.episode.rows[camera].to_pylist())


def _originals(release: Recording) -> Iterator[_Original]:
    videos = VideoFiles()
    for episode in release.episodes():
        yield _Original(episode, {name: released_pictures(release, episode, name, videos) for name in episode.videos})


def _check_description(root: Path, release: Recording) -> dict[str, str]:
    """Return each feature's key as the export describes it. A key must end in its feature's name."""
    described = files.read_json(root, DESCRIPTION)
    keys: dict[str, str] = described["keys"]
    for name, key in keys.items():
        last_word = re.sub(r"[^A-Za-z0-9_]", "_", name.rpartition(".")[2])
        if not (key == TASK.key if name == TASK_COLUMN else key.endswith(last_word)):
            raise BadInputError(Code.PROOF_ROWS, f"`{name}` has the key `{key}`", DESCRIPTION)
    layout = release.layout
    if described["fps"] != layout.fps or {*keys, *described["left_out"]} != {*layout.features, TASK_COLUMN}:
        raise BadInputError(Code.PROOF_ROWS, "it does not have the release's rate and features", DESCRIPTION)
    return keys


def _compare(
    lists: dict[str, Values], leaves: dict[str, Leaf], original: _Original, shipped: Shipped, keys: dict[str, str]
) -> None:
    rows = original.episode.rows
    flags = {FIRST.key: [0], LAST.key: [len(rows) - 1]}
    if TERMINAL.key not in keys.values():
        flags[TERMINAL.key] = []
    if any(len(lists[key]) != len(rows) for key, leaf in leaves.items() if leaf.is_of_steps):
        raise BadInputError(Code.PROOF_ROWS, "it does not have one step for each of the release's frames")
    if any(np.flatnonzero(lists[key]).tolist() != steps for key, steps in flags.items()):
        raise BadInputError(Code.PROOF_ROWS, "its flags do not mark its first and last step")
    if (lists[INDEX.key][0], lists[ORIGIN.key][0]) != (original.episode.number, shipped.id.encode()):
        raise BadInputError(Code.PROOF_ROWS, "it has another episode's index or id")
    for name, key in keys.items():
        leaf, stored = leaves[key], lists[key]
        if leaf.kind == "image":
            found = (image if leaf.shape[2] == 3 else image[..., 0] for image in values.decoded(leaf, stored))
            try:
                compare(original.images(name, leaf), found, exact=leaf.encoding == "png")
            except BadInputError as bad:
                raise BadInputError(Code.PROOF_PICTURES, f"`{leaf.path}`: {bad.message}") from bad
            continue
        if leaf.kind == "text":
            is_same = values.texts(leaf, stored) == rows[name].to_pylist()
        else:
            is_same = values.numbers(leaf, stored).tobytes() == to_numpy(rows[name]).astype(leaf.dtype).tobytes()
        if not is_same:
            raise BadInputError(Code.PROOF_ROWS, f"`{leaf.path}` is not the release's `{name}`")


def read_back(
    export: Export, keys: Keys, root: Path, manifest: Manifest | None, findings: Findings, *, full: bool, threads: int
) -> Examined:
    """Compare the export with the release. Every image is decoded on both sides, whether or not `full` is set."""
    assert manifest
    opened = _Opened(root, manifest, findings)
    if opened.leaves != keys.leaves:
        raise BadInputError(Code.PROOF_ROWS, "it does not describe the release's features", opened.name(FEATURES))
    leaves = {leaf.key: leaf for leaf in opened.leaves}
    described = _check_description(root, export.recording)

    def outcome(pair: tuple[_Place, _Original]) -> Findings:
        place, original = pair
        return opened.faults(place, lambda lists: _compare(lists, leaves, original, place.shipped, described))

    counts = opened.report(in_order(outcome, zip(opened.places(), _originals(export.recording), strict=True), threads))
    compared = ["every value and task against the release's, bit for bit after any cast to float32"]
    if keys.images:
        compared.append("every image against the release's decoded frame: exactly for PNG, and closely for JPEG")
    return Examined(counts, CHECKED + compared, ["whether the actions have the meaning that a policy expects"])
