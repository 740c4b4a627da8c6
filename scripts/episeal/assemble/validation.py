"""The figures of `provenance/validation.json`."""

from collections import Counter
from typing import Any

import numpy as np

from episeal.assemble.merge_order import MergeOrder, VideoFile
from episeal.formats.lerobot import paths
from episeal.model.episode import Statistics
from episeal.model.layout import Layout
from episeal.statistics.exact import MOMENTS, Summary, as_arrays
from episeal.statistics.pooling import pool
from episeal.storage import files
from episeal.work.build import Build

RIG_RESULTS = "rig"


def claimed_moments(order: MergeOrder) -> dict[str, Summary]:
    """Pools the sources' stored statistics, for the features that some source described."""
    heads = order.heads.values()
    return {
        name: pool([(as_arrays(head.claimed[name]), head.frames) for head in heads])
        for name in order.layout.measurements
        if any(name in head.claimed_errors for head in heads) and all(name in head.claimed for head in heads)
    }


def _shape(layout: Layout, frames: int, *names: str) -> list[int] | None:
    return next(([frames, *layout.features[name].shape] for name in names if name in layout.features), None)


def _errors(stated: Summary, actual: Summary) -> dict[str, float]:
    return {key: float(np.abs(stated[key] - actual[key]).max()) for key in MOMENTS}


def validation_of(
    build: Build, order: MergeOrder, written: Statistics, actual: Statistics, rig: dict[str, Any]
) -> dict[str, Any]:
    """Returns the content of validation.json.

    `written` are the release's statistics, and `actual` the recomputed moments.
    """
    layout, totals, decoded = order.layout, order.totals, _decoded_shapes(order)
    return {
        "episodes": totals.end.episode,
        "frames": totals.end.row,
        "episode_index_range": [int(actual["episode_index"][end][0]) for end in ("min", "max")],
        "global_index_range": [int(actual["index"][end][0]) for end in ("min", "max")],
        "data_shards": totals.end.file,
        "episode_metadata_rows": totals.end.episode,
        "action_shape": _shape(layout, totals.end.row, "action", "actions"),
        "state_shape": _shape(layout, totals.end.row, "observation.state", "state"),
        "all_finite": all(np.isfinite([summary["min"], summary["max"]]).all() for summary in actual.values()),
        "stats_pre_repair_max_abs_error": {
            name: _errors(claimed, written[name]) for name, claimed in claimed_moments(order).items()
        },
        "stats_final_max_abs_error": {name: _errors(written[name], actual[name]) for name in layout.measurements},
        "stats_repaired_from_merged_parquets": True,
        "stats_stored_max_abs_error_by_source": {record: head.claimed_errors for record, head in order.heads.items()},
        **rig,
        "max_timestamp_drift_s": totals.largest_drift or 0.0,
        "max_resampling_shift_s": totals.largest_shift,
        "trimmed_frames": totals.trimmed_frames,
        **({"pauses_cut_s": round(totals.paused_seconds, 6)} if totals.paused_seconds else {}),
        "worst_psnr_db": totals.worst_psnr,
        "videos": {camera: _videos([one for one in order.videos if one.camera == camera]) for camera in layout.videos},
        "decoded_boundary_frames": len(decoded),
        "decoded_shapes": decoded,
        "stats_sha256": files.sha256_of(build.staging / paths.STATS),
    }


def _how_made(file: VideoFile) -> str:
    if len(file.pieces) > 1:
        return "joined"
    return "stripped" if file.key else file.pieces[0].made


def _videos(videos: list[VideoFile]) -> dict[str, Any]:
    streams = {piece.stream for file in videos for piece in file.pieces}
    return {
        "shards": len(videos),
        "all_source_hashes_match": all(file.pieces[0].is_source_copy and not file.key for file in videos),
        "codecs": sorted({stream.codec for stream in streams}),
        "resolutions": sorted({f"{stream.width}x{stream.height}" for stream in streams}),
        "frame_rates": sorted({stream.rate for stream in streams}),
        "shards_made": dict(sorted(Counter(map(_how_made, videos)).items())),
        "pictures": sum(file.pictures for file in videos),
    }


def _decoded_shapes(order: MergeOrder) -> dict[str, dict[str, list[int]]]:
    """Returns the decoded shapes by global index, with channels first, as lerobot returns images."""
    shapes = {
        record: {camera: [shape[2], *shape[:2]] for camera, shape in head.decoded_shapes.items()}
        for record, head in order.heads.items()
    }
    decoded, first = {}, 0
    for file in order.totals.data_files if order.layout.cameras else ():
        for record, frames in zip(*order.cells(file, "record", "frames").values(), strict=True):
            decoded[str(first)] = decoded[str(first + frames - 1)] = shapes[record]
            first += frames
    return decoded
