"""LeRobot v2.1, which openpi and GR00T read: one table, and one clip of each camera, for each episode."""

import json
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from episeal.checks.windows import VideoFiles
from episeal.checks.written_layout import check_written_layout
from episeal.exports.contract import Export, Written
from episeal.formats.lerobot import modality, paths
from episeal.formats.lerobot.labels import read_label_table
from episeal.formats.lerobot.writer import EPISODE_TABLE, data_schema
from episeal.kinds.lerobot.check import check
from episeal.kinds.lerobot.prove import CARD_HEADER, frames_table
from episeal.model.codes import Code
from episeal.model.findings import BadInputError, Findings
from episeal.model.layout import Layout
from episeal.runtime.parallel import in_order
from episeal.runtime.progress import with_progress
from episeal.statistics.exact import MOMENTS
from episeal.storage import files, parquet
from episeal.video.cut import copy_spans
from episeal.video.decode import pictures_at
from episeal.video.packets import Packets
from episeal.video.proved import encode_proved, second_generation

__all__ = ["check", "write"]

CARRIED_FOLDERS, CARRIED_FILES = ("meta/splits/",), (paths.STATS, "meta/bake.json")
USAGE = "This is a LeRobot v2.1 dataset, for lerobot up to 0.3.3, openpi and GR00T."


class _Clip(NamedTuple):
    episode: int
    camera: str
    packets: Packets
    frames: range


def _pointer(episode: int) -> paths.Pointer:
    return {"episode_chunk": episode // paths.CHUNK_SIZE, "episode_index": episode}


def write(export: Export) -> Written:
    layout, root = export.recording.layout, export.recording.root
    for name, feature in layout.features.items():
        if feature.is_depth or feature.dtype == "language":
            raise BadInputError(
                Code.EXPORT_FEATURE, f"v2.1 has no depth cameras or language columns, and `{name}` is one"
            )
    episodes = [episode.model_copy(deep=True) for episode in export.manifest.episodes]
    made = in_order(lambda clip: (clip, _write_clip(export, clip)), _write_tables(export), export.threads)
    for clip, digest in with_progress(made, len(episodes) * len(layout.videos), f"{export.manifest.name}: v2.1 clips"):
        if digest:
            episodes[clip.episode].fingerprint.pictures[clip.camera] = digest
            export.findings.add(
                Code.VIDEO_REENCODED,
                f"`{clip.camera}` was encoded again",
                episode=clip.episode,
                remedy="Nothing to do.",
            )
    _write_metadata(export)
    check_written_layout(export.staging, {"the release": layout}, export.findings)
    for name in export.manifest.files:
        if name in CARRIED_FILES or name.startswith(CARRIED_FOLDERS):
            files.share(root / name, export.staging / name)
    header = CARD_HEADER | {"configs": CARD_HEADER["configs"][:1]}  # v2.1 has no table of episodes
    return Written(episodes, header, USAGE, frames_table(layout))


def _write_tables(export: Export) -> Iterator[_Clip]:
    """Yields each episode's clips as its table is written."""
    recording, videos, schema = export.recording, VideoFiles(), data_schema(export.recording.layout)
    for episode in recording.episodes():
        columns = [episode.counters[name] if name in episode.counters else episode.rows[name] for name in schema.names]
        table = pa.Table.from_arrays(columns, schema=schema)
        with closing(
            parquet.RowWriter(export.staging / paths.DATA_V2.format(**_pointer(episode.number)), schema)
        ) as writer:
            writer.write(table)
        for camera, window in episode.windows.items():
            packets = videos.packets(camera, window.path, recording.name_of(window.path))
            yield _Clip(episode.number, camera, packets, range(window.start, window.start + episode.frames))


def _write_clip(export: Export, clip: _Clip) -> str | None:
    """Returns the digest of the new packets, if the clip had to be encoded."""
    packets, frames = clip.packets, clip.frames
    path = export.staging / paths.VIDEO_V2.format(video_key=clip.camera, **_pointer(clip.episode))
    path.parent.mkdir(parents=True, exist_ok=True)
    if frames == range(packets.frames):
        files.share(packets.path, path)
    elif packets.copyable_span(frames) == frames:
        copy_spans(packets, [frames], path)
    elif packets.digest(frames) != export.manifest.episodes[clip.episode].fingerprint.pictures[clip.camera]:
        raise BadInputError(Code.PROOF_PICTURES, "the release's file is damaged", packets.name)
    else:
        fps = export.recording.layout.fps
        return encode_proved(
            lambda: pictures_at(packets, frames), len(frames), path, fps, second_generation(packets), depth=False
        ).packets
    return None


def _write_lines(path: Path, lines: Iterable[dict[str, Any]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(json.dumps(line) + "\n" for line in lines)


def _write_metadata(export: Export) -> None:
    root, staging, layout = export.recording.root, export.staging, export.recording.layout
    files.write_json(staging / paths.INFO, _info(files.read_json(root, paths.INFO), layout))
    for table in dict.fromkeys(layout.labels.values()):
        word, texts = table.removesuffix("s"), read_label_table(root, table, False, Findings()).texts
        _write_lines(
            staging / f"meta/{table}.jsonl", ({f"{word}_index": number, word: text} for number, text in texts.items())
        )
    entries = parquet.RowFile(root / EPISODE_TABLE, EPISODE_TABLE)
    _write_lines(staging / paths.EPISODES_V2, entries.read(["episode_index", "tasks", "length"]).to_pylist())
    # lerobot 0.3.3 takes any feature with `image` in its name for a camera, and fails on other statistics.
    described = [
        name
        for name, feature in layout.all_features.items()
        if feature.is_camera or (feature.is_numeric and "image" not in name)
    ]
    rows = (entries.slice(range(number, number + 1)).to_pylist()[0] for number in range(entries.rows))
    statistics = (
        {
            "episode_index": row["episode_index"],
            "stats": {name: {key: row[f"stats/{name}/{key}"] for key in (*MOMENTS, "count")} for name in described},
        }
        for row in rows
    )
    _write_lines(staging / paths.EPISODE_STATS_V2, statistics)
    described_for_groot = export.recording.documents.get("modality") or modality.default_for(layout)
    for misfit in modality.misfits(described_for_groot, layout.all_features):
        raise BadInputError(Code.EXPORT_FEATURE, misfit, paths.MODALITY, "Correct the sources' meta/modality.json.")
    files.write_json(staging / paths.MODALITY, described_for_groot)


def _info(of_release: dict[str, Any], layout: Layout) -> dict[str, Any]:
    episodes = of_release["total_episodes"]
    info = {key: value for key, value in of_release.items() if not key.endswith("_size_in_mb") and key != "tools"}
    for camera in layout.videos:
        described = info["features"][camera]["info"]
        described["video.is_depth_map"] = described.pop("is_depth_map")
    return info | {
        "codebase_version": "v2.1",
        "total_videos": episodes * len(layout.videos),
        "total_chunks": -(-episodes // paths.CHUNK_SIZE),
        "data_path": paths.DATA_V2,
        "video_path": paths.VIDEO_V2 if layout.videos else None,
    }
