"""Reads the staged release back, and compares it with what the records noted of their sources."""

from collections import Counter
from typing import Any

from episeal.checks.quality import Quality
from episeal.checks.rig import RigChecks
from episeal.checks.survey import Survey
from episeal.checks.written_layout import check_written_layout
from episeal.formats.lerobot import paths
from episeal.kinds.contract import Build, Examined, Proof, Table
from episeal.kinds.lerobot import check
from episeal.kinds.lerobot.claims import add_claims, feature_proofs
from episeal.kinds.lerobot.merge_order import Member, MergeOrder
from episeal.kinds.lerobot.payload import SPLIT
from episeal.kinds.lerobot.validation import validation_of
from episeal.model.codes import Code
from episeal.model.episode import Episode, Recording
from episeal.model.findings import Findings, counted
from episeal.model.layout import Layout
from episeal.model.manifest import Shipped
from episeal.runtime.progress import with_progress
from episeal.storage import files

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
    order = MergeOrder.load(build)
    layout, members = order.layout, order.members
    shipped = [_shipped(index, member) for index, member in enumerate(members)]
    _note_splits(build, order, shipped, findings)
    check_written_layout(build.staging, order.layouts, findings)
    recording = check.open_release(build.staging, layout.labels, findings)
    # Video was scanned and decoded when its record was made. What is left to prove is that the episode
    # table leads to those same frames of those same files.
    survey = Survey(recording, findings, staged=True, scratch=build.plan.folder, threads=build.threads)
    quality, rig = Quality(recording, findings), RigChecks(build.plan.dataset.check, layout)
    for checked in with_progress(survey, len(members), f"{build.plan.dataset.name}: episodes proved"):
        pictures = checked.fingerprint.pictures | _packets_at(
            build, recording, checked.episode, members[checked.episode.number]
        )
        found = checked.fingerprint.model_copy(update={"pictures": pictures})
        check.check_against_source(recording, checked, found, shipped, findings)
        quality.add(checked, pictures)
        rig.add(checked.episode)
    check.check_episode_count(recording, shipped, findings)
    described = survey.finish()
    quality.finish(described.exact)

    frames = sum(episode.frames for episode in shipped)
    counts = {
        "episode": len(shipped),
        "frame": frames,
        "task": files.read_json(build.staging, paths.INFO, is_ours=True)["total_tasks"],
    }
    validation = validation_of(build, order, recording, described, rig.finish(findings)) if survey.complete else {}
    features = feature_proofs(order)
    examined = _examined(build, layout, counts)
    validation |= add_claims(order, features, examined)
    if drift := validation.get("max_timestamp_drift_s"):
        examined.highlights.append(f"Timestamps were put on the frame grid; the largest drift was {drift:.3f} s.")
    if psnr := validation.get("worst_psnr_db"):
        examined.highlights.append(f"The worst encoded picture has {psnr:.1f} dB.")
    if order.duplicates:
        examined.highlights.append(f"Left out as duplicates: {counted(len(order.duplicates), 'episode')}.")
    if order.splits:
        examined.highlights.append(
            f"Splits: {', '.join(f'{len(members):,} {name}' for name, members in order.splits.items())}."
        )
        examined.not_checked.append("the training split's statistics, which were computed once")
    card = {
        "header": CARD_HEADER,
        "layout": layout,
        "splits": list(order.splits),
        "tasks": Counter(task for episode in shipped for task in episode.tasks),
    }
    return Proof(
        examined, shipped, {"labels": layout.labels}, validation, card, frames_table(layout), order.duplicates, features
    )


def frames_table(layout: Layout) -> dict[str, Table]:
    plain = {
        name: feature
        for name, feature in layout.all_features.items()
        if feature.is_numeric or feature.dtype == "string"
    }
    return {"frames": Table("data/*/*.parquet", plain)}


def _note_splits(build: Build, order: MergeOrder, shipped: list[Shipped], findings: Findings) -> None:
    """From the written lists, which must hold each episode once, and equal values in one split."""
    listed = [(index, name) for name in order.splits for index in files.read_json(build.staging, SPLIT.format(name))]
    groups = {(shipped[index].fingerprint.rows, name) for index, name in listed}
    if order.splits and (
        sorted(index for index, _ in listed) != list(range(len(shipped))) or len(dict(groups)) < len(groups)
    ):
        findings.add(Code.LISTING_INVALID, "the splits do not part the episodes cleanly", file="meta/splits")
    for index, name in listed:
        shipped[index].details["split"] = name


def _packets_at(build: Build, recording: Recording, episode: Episode, member: Member) -> dict[str, str]:
    """The digests that were verified for the frames that the release's table points at, if any."""
    return {
        camera: clip.packets
        for camera, window in episode.windows.items()
        if (clip := member.kept.clips[camera]).start == window.start
        and build.links.get(recording.name_of(window.path)) == (member.record.id, clip.file)
    }


def _shipped(index: int, member: Member) -> Shipped:
    kept = member.kept
    clips = {
        camera: clip.model_dump(include={"made", "source_file", "source_start", "psnr"}, exclude_none=True)
        for camera, clip in kept.clips.items()
    }
    return Shipped(
        index=index,
        record=member.record.id,
        number=kept.number,
        frames=kept.frames,
        tasks=kept.tasks,
        fingerprint=kept.expected,
        details={"look": kept.look, "drift_s": None if kept.drift is None else round(kept.drift, 6)},
        origin={"file": kept.source_file, "videos": clips, "notes": kept.notes},
    )


def _examined(build: Build, layout: Layout, counts: dict[str, int]) -> Examined:
    checked, not_checked = (
        check.picture_checks(full=build.plan.dataset.check.video == "full") if layout.cameras else ([], [])
    )
    if layout.cameras:
        not_checked.append("camera statistics, which are estimated from three pictures of each episode")
    return Examined(
        counts,
        [*check.ROW_CHECKS, *checked, "the written statistics against the rows"],
        [*not_checked, check.NEVER_CHECKED],
    )
