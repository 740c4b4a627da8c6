"""The `meta/info.json` of a TsFile export, with the keys of the published conversions."""

from typing import Any, NamedTuple

from episeal.exports.contract import Export
from episeal.exports.tsfile_columns import SAMPLE, TAGS, Flattened
from episeal.model.manifest import Shipped


class Origin(NamedTuple):
    """The dataset that the export names as its source: the release's only LeRobot source, or else the release."""

    repo_id: str | None
    revision: str | None
    described: dict[str, Any]


def origin_of(export: Export) -> Origin:
    sources = [source for source in export.manifest.sources if any(episode.kept for episode in source.episodes)]
    if len(sources) == 1 and sources[0].origin.get("format") == "lerobot":
        return Origin(sources[0].repo_id, sources[0].revision, sources[0].origin)
    return Origin(export.manifest.repo_id, export.recording.root.name, export.recording.origin)


def _keeps_its_numbers(episode: Shipped) -> bool:
    last = episode.frames - 1
    frames = episode.details.get("keep_from", 0), episode.details.get("keep_to", last)
    return episode.index == episode.number and frames == (0, last)


def _follows(export: Export, source: dict[str, Any]) -> bool:
    """Whether episode and frame numbers still lead to the same images in the source."""
    layout = export.recording.layout
    numbers_stand = all(map(_keeps_its_numbers, export.manifest.episodes))
    is_release = source is export.recording.origin
    return is_release or (
        numbers_stand and source["fps"] == layout.fps and layout.cameras.keys() <= source["features"].keys()
    )


def _column(dtype: str, role: str, **more: str) -> dict[str, Any]:
    return {"dtype": dtype, **more, "shape": [1], "tsfile_role": role}


def info_of(export: Export, flattened: list[Flattened], data_path: str, table: str) -> dict[str, Any]:
    layout, origin = export.recording.layout, origin_of(export)
    source, episodes = origin.described, export.manifest.episodes
    frames = sum(episode.frames for episode in episodes)
    videos, images = (
        {name: f for name, f in source["features"].items() if f["dtype"] == kind} for kind in ("video", "image")
    )
    is_on_hub = origin.repo_id and "://" not in origin.repo_id
    address = f"https://huggingface.co/datasets/{origin.repo_id}" if is_on_hub else None
    sizes = ", ".join(f"{name}, {' x '.join(map(str, feature['shape']))}" for name, feature in images.items())
    features = {"Time": _column("int64", "TIME") | {"unit": "ms"}}
    features |= {tag: _column("string", "TAG", source_dtype="int64") for tag in TAGS}
    features |= {column: _column(one.dtype, "FIELD") for one in flattened for column in one.columns}
    relationship = "each frame of the release gives one row"
    location = "original_dataset_videos" if videos else "original_dataset_parquet_only" if images else None
    if location and not _follows(export, source):
        relationship += (
            f"; its numbers are no longer the source's, so take images from release {export.recording.root.name}"
        )
        location = "release"
    conversion = {
        "source_dataset": origin.repo_id,
        "source_revision": origin.revision,
        "source_data_path": source["data_path"],
        "source_episode_file_count": source["data_file_count"],
        "source_image_feature_count": len(images),
        "source_video_file_count": source["video_file_count"],
        "converted_data_path": data_path,
        "converted_tsfile_count": 1,
        "table_name": table,
        "granularity": "merged",
        "time_precision": "ms",
        "time_mapping": {
            "source": "timestamp",
            "formula": "Time = round(timestamp * 1000)",
            "source_unit": "seconds",
            "fps": layout.fps,
            "unit": "milliseconds",
        },
        "frame_image_alignment": {
            "relationship": relationship,
            "preserved_columns": [*TAGS, "frame_index", SAMPLE],
            "sample_index_mapping": {"source": "index", "converted": SAMPLE},
            "image_location": location,
        },
        "tag_columns": list(TAGS),
        "row_count": frames,
        "feature_source": "`features` is the TsFile's schema, not the source's",
        "flattened_features": {one.feature: one.columns for one in flattened if one.is_vector},
        "renamed_features": {
            one.feature: one.columns[0] for one in flattened if not one.is_vector and one.columns != [one.feature]
        },
        "dropped_features": ["timestamp"],
        "omitted_features": [name for name in layout.features if name not in {one.feature for one in flattened}],
        "original_video_path": source["video_path"] if videos else None,
        "original_video_features": videos,
        "original_video_source": address if videos else None,
        "video_policy": "Video is not exported; it stays in the source's MP4 files."
        if videos
        else "The source has no MP4 files.",
        "original_image_features": images,
        "original_image_source": address if images else None,
        "image_policy": f"Images ({sizes}) are not exported; they stay in the source's parquet files."
        if images
        else "The source has no embedded images.",
    }
    first = {
        "codebase_version": source["codebase_version"],
        "robot_type": layout.robot_type,
        "fps": layout.fps,
        "data_path": data_path,
    }
    last = {
        "chunks_size": source["chunks_size"],
        "total_episodes": len(episodes),
        "total_frames": frames,
        "features": features,
        "tsfile_conversion": conversion,
    }
    return first | {key: value for key, value in source["unknown_info_keys"].items() if key not in last} | last
