"""Reads the staged release back, and compares it with what the records noted of their sources."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from episeal import files
from episeal.checks.quality import Quality
from episeal.checks.rig import RigChecks
from episeal.checks.statistics import Described
from episeal.checks.survey import Survey
from episeal.formats.lerobot import paths
from episeal.kinds.contract import Build, Examined, Proof, Table
from episeal.kinds.lerobot import check
from episeal.kinds.lerobot.lineup import Lineup, Member
from episeal.kinds.lerobot.payload import SPLIT
from episeal.model.codes import Code
from episeal.model.episode import Episode, Recording
from episeal.model.findings import Findings, counted
from episeal.model.layout import Layout
from episeal.model.manifest import Shipped
from episeal.progress import with_progress
from episeal.statistics.exact import MOMENTS, Summary
from episeal.statistics.pooling import pool

# Without `configs`, `datasets.load_dataset` would take every parquet and JSON file for data.
CARD_HEADER = {
    "task_categories": ["robotics"],
    "tags": ["LeRobot", "episeal"],
    "configs": [
        {"config_name": "default", "data_files": "data/*/*.parquet"},
        {"config_name": "episodes", "data_files": "meta/episodes/*/*.parquet"},
    ],
}


def prove(build: Build, findings: Findings) -> Proof:
    lineup = Lineup(build)
    layout, members = lineup.layout, lineup.members
    shipped = [_shipped(index, member) for index, member in enumerate(members)]
    _note_splits(build, lineup, shipped, findings)
    recording = check.open_release(build.staging, layout.labels, findings)
    # Video was scanned and decoded when its record was made. What is left to prove is that the episode
    # table leads to those same frames of those same files.
    survey = Survey(recording, findings, scan_video=False, scratch=build.plan.folder, threads=build.threads)
    quality, rig = Quality(recording, findings), RigChecks(build.plan.dataset.check, layout)
    for sound in with_progress(survey, len(members), f"{build.plan.dataset.name}: episodes proved"):
        pictures = sound.fingerprint.pictures | _packets_at(
            build, recording, sound.episode, members[sound.episode.number]
        )
        found = sound.fingerprint.model_copy(update={"pictures": pictures})
        check.check_against_source(recording, sound, found, shipped, findings)
        quality.add(sound, pictures)
        rig.add(sound.episode)
    check.check_episode_count(recording, shipped, findings)
    described = survey.finish()
    quality.finish(described.exact)

    frames = sum(episode.frames for episode in shipped)
    counts = {
        "episode": len(shipped),
        "frame": frames,
        "task": files.read_json(build.staging, paths.INFO)["total_tasks"],
    }
    validation = _validation(build, lineup, recording, described, rig.finish(findings)) if survey.complete else {}
    examined = _examined(build, layout, counts)
    if drift := validation.get("max_timestamp_drift_s"):
        examined.highlights.append(f"Timestamps were put on the frame grid; the largest drift was {drift:.3f} s.")
    if psnr := validation.get("worst_psnr_db"):
        examined.highlights.append(f"Every encoded picture was compared with its source; the worst has {psnr:.1f} dB.")
    if lineup.duplicates:
        examined.highlights.append(f"Left out as duplicates: {counted(len(lineup.duplicates), 'episode')}.")
    if lineup.splits:
        examined.highlights.append(
            f"Splits: {', '.join(f'{len(members):,} {name}' for name, members in lineup.splits.items())}."
        )
        examined.not_checked.append("the training split's statistics, which were computed once")
    card = {
        "header": CARD_HEADER,
        "layout": layout,
        "splits": list(lineup.splits),
        "tasks": Counter(task for episode in shipped for task in episode.tasks),
    }
    return Proof(
        examined, shipped, {"labels": layout.labels}, validation, card, frames_table(layout), lineup.duplicates
    )


def frames_table(layout: Layout) -> dict[str, Table]:
    plain = {
        name: feature
        for name, feature in layout.all_features.items()
        if feature.is_numeric or feature.dtype == "string"
    }
    return {"frames": Table("data/*/*.parquet", plain)}


def _note_splits(build: Build, lineup: Lineup, shipped: list[Shipped], findings: Findings) -> None:
    """From the written lists, which must hold each episode once, and equal values in one split."""
    listed = [(index, name) for name in lineup.splits for index in files.read_json(build.staging, SPLIT.format(name))]
    groups = {(shipped[index].fingerprint.rows, name) for index, name in listed}
    if lineup.splits and (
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
    against_sources = "each episode's rows, tasks and pictures against its source"
    if layout.cameras:
        not_checked.append("camera statistics, which are estimated from three pictures of each episode")
    return Examined(
        counts,
        [against_sources, *check.ROW_CHECKS, *checked, "the written statistics against the rows"],
        [*not_checked, check.NEVER_CHECKED],
    )


def claimed_moments(lineup: Lineup) -> dict[str, Summary]:
    """What pooling the sources' stored statistics would have given, for features that some source described."""
    payloads = lineup.payloads.values()
    return {
        name: pool(
            [
                (
                    {key: np.array(values) for key, values in payload.claimed[name].items()},
                    payload.episodes[-1].rows.stop,
                )
                for payload in payloads
            ]
        )
        for name in lineup.layout.measurements
        if any(name in payload.claimed_errors for payload in payloads)
    }


def _shape(layout: Layout, frames: int, *names: str) -> list[int] | None:
    return next(([frames, *layout.features[name].shape] for name in names if name in layout.features), None)


def _validation(
    build: Build, lineup: Lineup, recording: Recording, described: Described, rig: dict[str, Any]
) -> dict[str, Any]:
    layout, exact = lineup.layout, described.exact
    frames = int(exact["index"]["count"][0])
    decoded = _decoded_shapes(lineup)
    clips = [clip for member in lineup.members for clip in member.kept.clips.values()]
    return {
        "episodes": len(recording.lengths),
        "frames": frames,
        "episode_index_range": [int(exact["episode_index"][end][0]) for end in ("min", "max")],
        "global_index_range": [int(exact["index"][end][0]) for end in ("min", "max")],
        "data_shards": recording.origin["data_file_count"],
        "episode_metadata_rows": len(recording.lengths),
        "action_shape": _shape(layout, frames, "action", "actions"),
        "state_shape": _shape(layout, frames, "observation.state", "state"),
        "all_finite": all(np.isfinite([summary["min"], summary["max"]]).all() for summary in exact.values()),
        "stats_pre_repair_max_abs_error": {
            name: {key: float(np.abs(claimed[key] - exact[name][key]).max()) for key in MOMENTS}
            for name, claimed in claimed_moments(lineup).items()
        },
        "stats_final_max_abs_error": {
            name: {key: described.errors[name][key] for key in MOMENTS}
            for name in layout.measurements
            if name in described.errors
        },
        "stats_repaired_from_merged_parquets": True,
        "stats_stored_max_abs_error_by_source": {
            record: payload.claimed_errors for record, payload in lineup.payloads.items()
        },
        **rig,
        "max_timestamp_drift_s": max((member.kept.drift or 0.0 for member in lineup.members), default=0.0),
        "worst_psnr_db": min((clip.psnr for clip in clips if clip.psnr is not None), default=None),
        "videos": {camera: _videos(lineup, camera) for camera in layout.videos},
        "decoded_boundary_frames": len(decoded),
        "decoded_shapes": decoded,
        "stats_sha256": files.sha256_of(build.staging / paths.STATS),
    }


def _videos(lineup: Lineup, camera: str) -> dict[str, Any]:
    streams, made, hashes_match = {}, defaultdict(set), True
    for member in lineup.members:
        record, clip = member.record, member.kept.clips[camera]
        streams[record.id, clip.file] = member.payload.streams[clip.file]
        made[clip.made].add((record.id, clip.file))
        source = record.source_files.get(clip.source_file or "")
        hashes_match &= source is not None and source.sha256 == record.files[clip.file].sha256
    return {
        "shards": len(streams),
        "all_source_hashes_match": hashes_match,
        "codecs": sorted({stream.codec for stream in streams.values()}),
        "resolutions": sorted({f"{stream.width}x{stream.height}" for stream in streams.values()}),
        "frame_rates": sorted({stream.rate for stream in streams.values()}),
        "shards_made": {how: len(names) for how, names in sorted(made.items())},
    }


def _decoded_shapes(lineup: Lineup) -> dict[str, dict[str, list[int]]]:
    """By global index, channels first, as lerobot returns pictures."""
    decoded, first = {}, 0
    for member in lineup.members if lineup.layout.cameras else ():
        shapes = {camera: [shape[2], *shape[:2]] for camera, shape in member.payload.decoded_shapes.items()}
        decoded[str(first)] = decoded[str(first + member.kept.frames - 1)] = shapes
        first += member.kept.frames
    return decoded
