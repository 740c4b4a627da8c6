"""LeRobot v2.1, which openpi and GR00T read. Each episode has one parquet file, and one clip for each camera."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from episeal.assemble.check import check, check_episodes, examined_by, open_release
from episeal.assemble.data_proof import are_close
from episeal.assemble.prove import CARD_HEADER, frames_table
from episeal.checks.expected_pictures import ExpectedPictures, released_pictures
from episeal.checks.windows import VideoFiles
from episeal.exports.contract import Export, Written
from episeal.exports.subtasks import ExportedSubtasks
from episeal.formats.lerobot import modality, paths
from episeal.formats.lerobot.episode_table import is_further_column
from episeal.formats.lerobot.labels import read_label_table
from episeal.formats.lerobot.writer import EPISODE_TABLE, data_schema
from episeal.model.codes import Code
from episeal.model.episode import Episode, Recording, Statistics
from episeal.model.findings import BadInputError, Findings
from episeal.model.layout import Layout
from episeal.model.lazy import LazyList
from episeal.model.manifest import Manifest, Shipped
from episeal.runtime.parallel import in_order
from episeal.runtime.progress import with_progress
from episeal.statistics.exact import MOMENTS
from episeal.storage import files, parquet
from episeal.video.cut import copy_spans
from episeal.video.decode import pictures_at
from episeal.video.packets import Packets
from episeal.video.proved import encode_proved, second_generation
from episeal.work.contract import Examined

__all__ = ["check", "write", "write_lines"]

CARRIED_FOLDERS, CARRIED_FILES = ("meta/splits/", "meta/robots/"), (paths.STATS, "meta/bake.json", "meta/robots.json")
ENTRIES_AT_A_TIME = 500
USAGE = "This is a LeRobot v2.1 dataset, for lerobot up to 0.3.3."


class _Clip(NamedTuple):
    episode: int
    camera: str
    packets: Packets
    frames: range
    content: Any
    expected: ExpectedPictures


def _pointer(episode: int) -> paths.Pointer:
    return {"episode_chunk": episode // paths.CHUNK_SIZE, "episode_index": episode}


def write(
    export: Export,
    *,
    codec: str | None = None,
    groups: Any = None,
    skipped_statistics: str | None = None,
    annotates: bool = False,
) -> Written:
    """Write the dataset. If `codec` is given, every clip gets that codec. `groups` is the content of modality.json.

    `skipped_statistics` names a statistics file that the caller replaces and proves itself. If it `annotates`, any
    subtasks also get a column.
    """
    layout, root = export.recording.layout, export.recording.root
    for name, feature in layout.features.items():
        if feature.is_depth:
            raise BadInputError(Code.EXPORT_FEATURE, f"v2.1 has no depth cameras, and `{name}` is one")
    subtasks = ExportedSubtasks(export, annotates=annotates)
    encoded: dict[int, dict[str, str]] = defaultdict(dict)  # packet digests of re-encoded clips, by episode and camera
    new: set[int] = set()
    made = in_order(
        lambda clip: (clip, _write_clip(export, clip, codec)),
        _write_tables(export, subtasks, new, encoded),
        export.threads,
    )
    for clip, digest in with_progress(
        made, len(export.manifest.episodes) * len(layout.videos), f"{export.manifest.name}: v2.1 clips"
    ):
        export.earlier.note(clip.content, _clip_name(clip.camera, clip.episode), digest)
        if digest:
            encoded[clip.episode][clip.camera] = digest
    for number, camera in sorted((number, camera) for number, cameras in encoded.items() for camera in cameras):
        if codec in (None, layout.features[camera].info.get("video.codec")):  # a requested codec needs no warning
            export.findings.add(
                Code.VIDEO_REENCODED, f"`{camera}` was encoded again", episode=number, remedy="Nothing to do."
            )

    def shipped(index: int) -> Shipped:
        episode = subtasks.shipped(export.manifest.episodes[index])
        episode.fingerprint.pictures.update(encoded.get(index, {}))
        return episode

    _write_metadata(export, subtasks, codec, groups)
    for name in export.manifest.files:
        if name in CARRIED_FILES or name.startswith(CARRIED_FOLDERS):
            files.share(root / name, export.staging / name)
    header = CARD_HEADER | {"configs": CARD_HEADER["configs"][:1]}  # v2.1 has no table of episodes
    episodes = LazyList(len(export.manifest.episodes), shipped)
    assert export.recording.statistics
    read_back = partial(
        _read_back, subtasks, sorted(new), export.recording.statistics.overall[paths.STATS], skipped_statistics
    )
    return Written(
        episodes, header, USAGE, frames_table(subtasks.layout), read_back, {"labels": subtasks.layout.labels}
    )


def _clip_name(camera: str, episode: int) -> str:
    return paths.VIDEO_V2.format(video_key=camera, **_pointer(episode))


def _write_tables(
    export: Export, subtasks: ExportedSubtasks, new: set[int], encoded: dict[int, dict[str, str]]
) -> Iterator[_Clip]:
    """Link the files that the last export has, write the remaining tables, and yield the clips still to be made.

    An episode is added to `new` unless the last export had all its files under the same names, and so has proved it.
    """
    recording, earlier, videos = export.recording, export.earlier, VideoFiles()
    entries = _entries(recording.root, lambda name: name.startswith(("data/", "videos/")))
    for shipped, entry in zip(export.manifest.episodes, entries, strict=True):
        number, name = shipped.index, paths.DATA_V2.format(**_pointer(shipped.index))
        content = [export.manifest.files[paths.data_file_of(entry)].sha256, number, shipped.fingerprint.model_dump()]
        added = subtasks.columns(number)
        content += [column.tolist() for column in added.values()]
        episode = None
        if not earlier.link(content, export.staging, name):
            new.add(number)
            episode = _episode(recording, number)
            _write_table(replace(episode, counters=episode.counters | added), subtasks.layout, export.staging / name)
            earlier.note(content, name)
        for camera in recording.layout.videos:
            file, start = paths.window_of(entry, camera, recording.layout.fps)
            content = [export.manifest.files[file].sha256, start, shipped.frames, recording.layout.fps]
            linked = earlier.link(content, export.staging, _clip_name(camera, number))
            if not linked or linked.name != _clip_name(camera, number):
                new.add(number)
            if recording.layout.features[camera].info.get("has_audio"):
                export.findings.add(Code.VIDEO_AUDIO, f"`{camera}` keeps its audio only where an episode fills a file")
            if not linked:
                packets = videos.packets(camera, recording.root / file, file)
                episode = episode or _episode(recording, number)
                expected = released_pictures(recording, episode, camera, videos)
                yield _Clip(number, camera, packets, range(start, start + shipped.frames), content, expected)
            elif linked.note:
                encoded[number][camera] = linked.note


def _episode(release: Recording, number: int) -> Episode:
    assert release.some_episodes
    for episode in release.some_episodes([number]):
        return episode
    raise BadInputError(Code.PROOF_ROWS, f"episode {number} of the release cannot be read")


def _entries(root: Path, is_wanted: Callable[[str], bool]) -> Iterator[dict[str, Any]]:
    """Yield the rows of the release's episode table, with only the wanted columns."""
    table = parquet.RowFile(root / EPISODE_TABLE, EPISODE_TABLE)
    table.columns = list(filter(is_wanted, table.schema.names))
    for first in range(0, table.rows, ENTRIES_AT_A_TIME):
        yield from table.slice(range(first, min(first + ENTRIES_AT_A_TIME, table.rows))).to_pylist()


def _write_table(episode: Episode, layout: Layout, path: Path) -> None:
    schema = data_schema(layout)
    columns = [episode.counters[name] if name in episode.counters else episode.rows[name] for name in schema.names]
    parquet.write_table(path, pa.Table.from_arrays(columns, schema=schema))


def _read_back(
    subtasks: ExportedSubtasks,
    new: list[int],
    of_release: Statistics,
    skipped_statistics: str | None,
    root: Path,
    manifest: Manifest | None,
    findings: Findings,
    *,
    full: bool,
    threads: int,
) -> Examined:
    """Open the whole export, but read only the new episodes. The statistics pooled over all must be the release's."""
    assert manifest
    recording = open_release(root, manifest.payload["labels"], findings, skipped_statistics)
    assert recording.some_episodes and recording.statistics  # noqa: PT018
    some = replace(recording, episodes=partial(recording.some_episodes, new))
    survey = check_episodes(some, manifest, findings, full=full, threads=threads)
    if survey.checked_episodes != len(new):
        findings.add(Code.PROOF_ROWS, "some of its episodes cannot be read")
    subtasks.check_lines(root, findings)
    pooled = recording.statistics.overall.get(paths.EPISODE_STATS_V2, {})
    for name in recording.layout.measurements:
        if name in pooled and not are_close(pooled[name], of_release[name]):
            findings.add(
                Code.STATS_WRONG, f"the statistics of `{name}` are not the release's", file=paths.EPISODE_STATS_V2
            )
    return examined_by(recording, len(recording.lengths), complete=True, full=full, sealed=True)


def _write_clip(export: Export, clip: _Clip, codec: str | None) -> str | None:
    """Returns the digest of the new packets, if the clip had to be encoded."""
    packets, frames = clip.packets, clip.frames
    path = export.staging / _clip_name(clip.camera, clip.episode)
    path.parent.mkdir(parents=True, exist_ok=True)
    has_codec = codec in (None, packets.stream.codec)
    if has_codec and frames == range(packets.frames):
        files.share(packets.path, path)
    elif has_codec and packets.copyable_span(frames) == frames:
        copy_spans(packets, [frames], path)
    elif packets.digest(frames) != export.manifest.episodes[clip.episode].fingerprint.pictures[clip.camera]:
        raise BadInputError(Code.PROOF_PICTURES, "the release's file is damaged", packets.name)
    else:
        fps, encoding = export.recording.layout.fps, second_generation(packets)
        encoding = encoding.model_copy(update={"codec": codec or encoding.codec})
        read = partial(pictures_at, packets, frames)
        return encode_proved(read, len(frames), path, fps, encoding, depth=False, expected=clip.expected.read).packets
    return None


def write_lines(path: Path, lines: Iterable[dict[str, Any]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(json.dumps(line) + "\n" for line in lines)


def _write_metadata(export: Export, subtasks: ExportedSubtasks, codec: str | None, groups: Any) -> None:
    root, staging, layout = export.recording.root, export.staging, export.recording.layout
    info = _info(files.read_json(root, paths.INFO), subtasks.layout)
    info["total_tasks"] = len(subtasks.tasks)
    for camera in layout.videos if codec else ():
        stream = Packets.scan(staging / _clip_name(camera, 0), _clip_name(camera, 0)).stream
        info["features"][camera]["info"] |= {"video.codec": stream.codec, "video.pix_fmt": stream.pix_fmt}
    files.write_json(staging / paths.INFO, info)
    for table in dict.fromkeys(layout.labels.values()):
        word = table.removesuffix("s")
        texts = subtasks.tasks if table == "tasks" else read_label_table(root, table, False, Findings()).texts
        write_lines(
            staging / f"meta/{table}.jsonl", ({f"{word}_index": number, word: text} for number, text in texts.items())
        )
    listed = _entries(root, lambda name: name in ("episode_index", "tasks", "length") or is_further_column(name))
    write_lines(
        staging / paths.EPISODES_V2,
        (subtasks.line({key: cell for key, cell in entry.items() if cell is not None}) for entry in listed),
    )
    # lerobot 0.3.3 treats any feature with `image` in its name as a camera, and fails unless it has image statistics.
    described = [
        name
        for name, feature in layout.all_features.items()
        if feature.is_camera or (feature.is_numeric and "image" not in name)
    ]
    rows = _entries(
        root, lambda name: name == "episode_index" or (name.startswith("stats/") and name.endswith((*MOMENTS, "count")))
    )
    statistics = (
        {
            "episode_index": row["episode_index"],
            "stats": {name: {key: row[f"stats/{name}/{key}"] for key in (*MOMENTS, "count")} for name in described},
        }
        for row in rows
    )
    write_lines(staging / paths.EPISODE_STATS_V2, statistics)
    described_for_groot = groups or export.recording.documents.get("modality") or modality.default_for(layout)
    for misfit in modality.misfits(described_for_groot, subtasks.layout.all_features):
        raise BadInputError(Code.EXPORT_FEATURE, misfit, paths.MODALITY, "Correct the sources' meta/modality.json.")
    files.write_json(staging / paths.MODALITY, described_for_groot)


def _info(of_release: dict[str, Any], layout: Layout) -> dict[str, Any]:
    episodes = of_release["total_episodes"]
    info = {key: value for key, value in of_release.items() if not key.endswith("_size_in_mb") and key != "tools"}
    info["features"] = {name: entry for name, entry in info["features"].items() if name in layout.all_features}
    for name, feature in layout.features.items():
        info["features"].setdefault(name, feature.model_dump())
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
