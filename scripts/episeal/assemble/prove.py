"""Reads the staged release back, and compares it with what the records noted of their sources."""

import itertools
from collections import Counter
from collections.abc import Iterator
from typing import Any

import pyarrow.compute as pc

from episeal.assemble import check
from episeal.assemble.camera_claims import add_camera_claims
from episeal.assemble.claims import add_claims, feature_proofs
from episeal.assemble.merge_order import MergeOrder, Totals
from episeal.assemble.repeats import ORIGINALS, near_duplicates
from episeal.assemble.rig_formulas import formula_side
from episeal.assemble.table_proof import Member, TableProof, prove_statistics
from episeal.assemble.validation import RIG_RESULTS, validation_of
from episeal.checks.picture_count import PictureCount
from episeal.checks.quality import Quality
from episeal.checks.rig import RigChecks
from episeal.checks.scores import check_scores
from episeal.checks.written_layout import check_written_layout
from episeal.formats.lerobot.paths import SPLIT
from episeal.formats.lerobot.writer import data_name
from episeal.model.codes import Code
from episeal.model.episode import Episode, Statistics
from episeal.model.findings import Findings, counted, having
from episeal.model.layout import Layout
from episeal.model.scores import scored_as
from episeal.runtime.progress import with_progress
from episeal.storage import files, parquet
from episeal.storage.python_values import values_of
from episeal.work.build import Build
from episeal.work.contract import Examined, Proof, Table

# Without `configs`, `datasets.load_dataset` would take every parquet and JSON file for data.
CARD_HEADER: dict[str, Any] = {
    "task_categories": ["robotics"],
    "tags": ["LeRobot", "episeal"],
    "configs": [
        {"config_name": "default", "data_files": "data/*/*.parquet"},
        {"config_name": "episodes", "data_files": "meta/episodes/*/*.parquet"},
    ],
}


def prove(build: Build, findings: Findings) -> Proof:
    """Verifies the staged release as a whole.

    Each data file was already read back when it was made, and each video in its record or when it was joined.
    """
    order = MergeOrder(build)
    layout, totals = order.layout, order.totals
    check_written_layout(build.staging, totals.layouts, findings)
    written, actual = _prove_episodes(build, order, findings)
    build.save(ORIGINALS, originals := near_duplicates(build, order, findings))

    counts = {"episode": totals.end.episode, "frame": totals.end.row, "task": len(totals.texts["tasks"])}
    scored = _prove_scores(build, order, findings)
    rig = _check_rig(build, order, findings)
    build.save(RIG_RESULTS, rig)
    validation = {} if having("fault", findings) else validation_of(build, order, written, actual, rig)
    features, examined = feature_proofs(order), _examined(build, layout, counts)
    validation |= add_claims(order, features, examined)
    validation |= add_camera_claims(build, order, examined)
    choosers = {"`where`": any(level.where for level in build.plan.levels), "`take`": build.plan.dataset.has_take}
    if keys := " and ".join(key for key, is_given in choosers.items() if is_given):
        examined.not_checked.insert(0, f"which episodes {keys} chose; provenance/episodes.csv lists the others")
    for name, episodes in scored.items():
        examined.highlights.append(f"`{name}` scores {episodes:,} of {counted(totals.end.episode, 'episode')}.")
    if scored:
        examined.checked.append("each frame's scores against those of its source frame")
    examined.highlights.extend(_highlights(totals, len(originals), validation.get("trimmed_frames", 0)))
    card = {"header": CARD_HEADER, "layout": layout, "splits": list(totals.splits), "amounts": totals.amounts}
    card |= {"formulas": validation["formulas"], "robots": totals.robots, "robots_episodes": totals.episodes_of_robots}
    return Proof(
        examined,
        order.shipped(originals),
        {"labels": layout.labels},
        validation,
        card,
        frames_table(layout),
        totals.duplicates,
        features,
    )


def _prove_episodes(build: Build, order: MergeOrder, findings: Findings) -> tuple[Statistics, Statistics]:
    """Checks each episode's entry, and the statistics. Returns what `prove_statistics` does."""
    quality, splits = Quality(order.layout, findings), _WrittenSplits(build, order)
    pictures, cameras = PictureCount(), list(order.layout.videos)
    members = TableProof(build, order, findings).members()
    for index, episode, starts in with_progress(
        members, order.totals.end.episode, f"{build.plan.dataset.name}: episodes proved"
    ):
        quality.add(index, episode.frames, episode.tasks, episode.expected, starts, episode.id)
        splits.check(index, episode, findings)
        filmed = episode.filmed
        for camera, (file, start) in zip(cameras, starts.items(), strict=True):
            pictures.add(filmed, camera, file, start)
    pictures.check({file.name: file.pictures for file in order.videos}, findings)
    written, actual = prove_statistics(build, order, findings)
    quality.finish(written)
    return written, actual


def _highlights(totals: Totals, near_copies: int, trimmed_frames: int) -> Iterator[str]:
    if near_copies:
        yield f"Near-duplicates of an earlier episode: {near_copies:,}."
    if totals.largest_drift:
        yield f"Timestamps were put on the frame grid; the largest drift was {totals.largest_drift:.3f} s."
    if totals.largest_shift:
        yield f"Resampling moved rows in time by at most {totals.largest_shift:.3g} s."
    if trimmed_frames:
        yield f"Trimmed from the ends of episodes: {counted(trimmed_frames, 'frame')}."
    if totals.paused_seconds:
        yield f"Pauses cut out of episodes: {totals.paused_seconds / 60:,.2f} minutes."
    if totals.worst_psnr:
        yield f"The worst encoded frame has a PSNR of {totals.worst_psnr:.1f} dB."
    if totals.duplicates:
        yield f"Left out as duplicates: {counted(len(totals.duplicates), 'episode')}."
    if totals.splits:
        yield f"Splits: {', '.join(f'{len(members):,} {name}' for name, members in totals.splits.items())}."


def frames_table(layout: Layout) -> dict[str, Table]:
    plain = {
        name: feature
        for name, feature in layout.all_features.items()
        if feature.is_numeric or feature.dtype == "string"
    }
    return {"frames": Table("data/*/*.parquet", plain)}


class _WrittenSplits:
    """Checks that the written lists hold each episode once, in its own split.

    Episodes with equal values may be in different splits only if a split was named for them.
    """

    def __init__(self, build: Build, order: MergeOrder) -> None:
        lists = {name: files.read_json(build.staging, SPLIT.format(name)) for name in order.totals.splits}
        self._splits = {index: name for name, indices in lists.items() for index in indices}
        self._is_whole = sum(map(len, lists.values())) == (order.totals.end.episode if lists else 0)
        self._of_values: dict[str, str | None] = {}

    def check(self, index: int, episode: Member, findings: Findings) -> None:
        split = self._splits.get(index)
        is_parted = (
            split and not episode.has_named_split and self._of_values.setdefault(episode.split_group, split) != split
        )
        if split != episode.split or is_parted or not self._is_whole:
            findings.add(
                Code.LISTING_INVALID,
                "the split lists do not hold each episode exactly once, in its own split",
                file="meta/splits",
            )


def _prove_scores(build: Build, order: MergeOrder, findings: Findings) -> Counter[str]:
    """Returns the number of episodes in each score file."""
    table = order.columns("frames", "scores")
    digests = values_of(table["scores"])
    episodes = zip(table["frames"].to_pylist(), digests, strict=True)
    repo_id = scored_as(build.plan.dataset.repo_id, build.plan.dataset.name)
    check_scores(build.staging, order.totals.scores, episodes, repo_id, findings)
    return Counter(itertools.chain.from_iterable(digests))


def _check_rig(build: Build, order: MergeOrder, findings: Findings) -> dict[str, Any]:
    """Runs the rig's checks, reading only the features that they name."""
    rig = RigChecks(build.plan.dataset.check, order.layout, formula_side)
    for file in order.totals.data_files if rig.features else ():
        name = data_name(file.start.file)
        rows = parquet.RowFile(build.staging / name, name).read([*rig.features, "episode_index"])
        episodes = pc.run_end_encode(rows["episode_index"].combine_chunks())
        spans = itertools.pairwise([0, *episodes.run_ends.to_pylist()])
        for number, (start, stop) in zip(episodes.values.to_pylist(), spans, strict=True):
            rig.add(Episode(number, rows.slice(start, stop - start)))
    return rig.finish(findings)


def _examined(build: Build, layout: Layout, counts: dict[str, int]) -> Examined:
    checked, not_checked = (
        check.picture_checks(full=build.plan.dataset.check.video == "full") if layout.cameras else ([], [])
    )
    if layout.videos:
        checked.append(check.PICTURE_COUNT)
    if layout.cameras:
        not_checked.append("camera statistics, which are estimated from three frames of each episode")
    return Examined(
        counts,
        [*check.ROW_CHECKS, *checked, "the written statistics against the rows"],
        [*not_checked, check.NEVER_CHECKED],
    )
