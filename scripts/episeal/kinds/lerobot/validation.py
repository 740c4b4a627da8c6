"""The figures of `provenance/validation.json`."""

from collections import defaultdict
from typing import Any

import numpy as np

from episeal.checks.statistics import Described
from episeal.formats.lerobot import paths
from episeal.kinds.contract import Build
from episeal.kinds.lerobot.merge_order import MergeOrder
from episeal.model.episode import Recording
from episeal.model.layout import Layout
from episeal.statistics.exact import MOMENTS, Summary
from episeal.statistics.pooling import pool
from episeal.storage import files


def claimed_moments(order: MergeOrder) -> dict[str, Summary]:
    """What pooling the sources' stored statistics would have given, for features that some source described."""
    payloads = order.payloads.values()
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
        for name in order.layout.measurements
        if any(name in payload.claimed_errors for payload in payloads)
        and all(name in payload.claimed for payload in payloads)
    }


def _shape(layout: Layout, frames: int, *names: str) -> list[int] | None:
    return next(([frames, *layout.features[name].shape] for name in names if name in layout.features), None)


def validation_of(
    build: Build, order: MergeOrder, recording: Recording, described: Described, rig: dict[str, Any]
) -> dict[str, Any]:
    layout, exact = order.layout, described.exact
    frames = int(exact["index"]["count"][0])
    decoded = _decoded_shapes(order)
    clips = [clip for member in order.members for clip in member.kept.clips.values()]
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
            for name, claimed in claimed_moments(order).items()
        },
        "stats_final_max_abs_error": {
            name: {key: described.errors[name][key] for key in MOMENTS}
            for name in layout.measurements
            if name in described.errors
        },
        "stats_repaired_from_merged_parquets": True,
        "stats_stored_max_abs_error_by_source": {
            record: payload.claimed_errors for record, payload in order.payloads.items()
        },
        **rig,
        "max_timestamp_drift_s": max((member.kept.drift or 0.0 for member in order.members), default=0.0),
        "worst_psnr_db": min((clip.psnr for clip in clips if clip.psnr is not None), default=None),
        "videos": {camera: _videos(order, camera) for camera in layout.videos},
        "decoded_boundary_frames": len(decoded),
        "decoded_shapes": decoded,
        "stats_sha256": files.sha256_of(build.staging / paths.STATS),
    }


def _videos(order: MergeOrder, camera: str) -> dict[str, Any]:
    streams, made, hashes_match = {}, defaultdict(set), True
    for member in order.members:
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


def _decoded_shapes(order: MergeOrder) -> dict[str, dict[str, list[int]]]:
    """By global index, channels first, as lerobot returns pictures."""
    decoded, first = {}, 0
    for member in order.members if order.layout.cameras else ():
        shapes = {camera: [shape[2], *shape[:2]] for camera, shape in member.payload.decoded_shapes.items()}
        decoded[str(first)] = decoded[str(first + member.kept.frames - 1)] = shapes
        first += member.kept.frames
    return decoded
