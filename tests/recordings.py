"""Writes LeRobot datasets for tests, without the product's writers.

Every picture carries a stamp of four rows of eight blocks: source, episode, frame and camera.
The first three values of the state say the same, so a picture can be checked against its row.
"""

import io
import json
import os
from pathlib import Path

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from episeal.video.priority import priority_kept

os.environ.setdefault("SVT_LOG", "1")

TOP, WRIST = "observation.images.top", "observation.images.wrist"
STATE = "observation.state"
JOINTS = ["source", "episode", "frame", "elbow", "gripper"]
INDEX_COLUMNS = ["timestamp", "frame_index", "episode_index", "index", "task_index"]
QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
DATA, EPISODES = "data/chunk-000/file-000.parquet", "meta/episodes/chunk-000/file-000.parquet"


def stamped(*numbers, size=(64, 64)):
    bits = np.unpackbits(np.array(numbers).astype(np.uint8)[:, None], axis=1)
    picture = np.repeat(np.repeat(bits * 200 + 20, size[0] // 4, axis=0), size[1] // 8, axis=1)
    return np.stack([picture + 30, picture, picture - 15], axis=-1).astype(np.uint8)


def read_stamp(picture):
    height, width = picture.shape[:2]
    centres = picture[height // 8 :: height // 4, width // 16 :: width // 8].min(axis=-1)
    return np.packbits(centres > 128, axis=1)[:, 0].tolist()


def png(picture, form="PNG"):
    buffer = io.BytesIO()
    Image.fromarray(picture).save(buffer, form)
    return buffer.getvalue()


def write_video(path, pictures, fps=30, codec="libx264", gop=2, options=None, container_options=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    settings = {"libx264": {"preset": "ultrafast"}, "libsvtav1": {"preset": "8"}}.get(codec, {})
    with av.open(str(path), "w", options={"movflags": "faststart"} | (container_options or {})) as output:
        stream = output.add_stream(
            codec, rate=fps, options={"g": str(gop), "threads": "1"} | settings | (options or {})
        )
        stream.height, stream.width = pictures[0].shape[:2]
        with priority_kept():
            output.start_encoding()
        for picture in pictures:
            output.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        output.mux(stream.encode(None))


def read_video(path):
    with av.open(str(path)) as container:
        converter = av.video.reformatter.VideoReformatter()
        return [converter.reformat(frame, format="rgb24").to_ndarray() for frame in container.decode(video=0)]


def video_file(root, camera=TOP, number=0):
    return Path(root, f"videos/{camera}/chunk-000/file-{number:03d}.mp4")


def column_of(values):
    if values.ndim == 1:
        return pa.array(values)
    if values.ndim == 2:
        return pa.FixedSizeListArray.from_arrays(pa.array(values.ravel()), values.shape[1])
    nested = pa.from_numpy_dtype(values.dtype)
    for _ in values.shape[1:]:
        nested = pa.list_(nested)
    return pa.array(values.tolist(), nested)


def describe(values):
    flat = values.astype(np.float64).reshape(-1, values.shape[-1] if values.ndim > 1 else 1)
    summary = {name: getattr(flat, name)(axis=0).tolist() for name in ("min", "max", "mean", "std")}
    quantiles = np.quantile(flat, list(QUANTILES.values()), axis=0).tolist()
    return summary | {"count": [len(values)]} | dict(zip(QUANTILES, quantiles, strict=True))


def write_recording(
    root,
    *,
    version="v3.0",
    source=1,
    lengths=(12, 12, 9, 14),
    tasks=("pick the cube", "open the drawer"),
    cameras=(TOP,),
    storage="video",
    fps=30,
    per_file=2,
    size=(64, 64),
    extra=None,
    **video,
):
    """A sound dataset with exact statistics. `extra` maps further features to arrays over all rows."""
    root, random = Path(root), np.random.default_rng(source)
    ends = np.cumsum(lengths)
    spans = [slice(end - length, end) for end, length in zip(ends, lengths, strict=True)]
    episode = np.repeat(np.arange(len(lengths)), lengths)
    frame = np.concatenate([np.arange(length) for length in lengths])
    who = np.stack([np.full(len(frame), source), episode, frame], axis=1)
    tasks = tasks[: len(lengths)]
    columns = {
        STATE: np.hstack([who, random.normal(episode[:, None], 1, (len(frame), 2))]).astype(np.float32),
        "action": random.normal(source + 3 * episode[:, None], 1, (len(frame), 3)).astype(np.float32),
        **(extra or {}),
        "timestamp": (frame / float(fps)).astype(np.float32),
        "frame_index": frame,
        "episode_index": episode,
        "index": np.arange(len(frame)),
        "task_index": episode % len(tasks),
    }
    features = {
        name: {
            "dtype": "string" if values.dtype.kind == "U" else values.dtype.name,
            "shape": list(values.shape[1:]) or [1],
            "names": None,
        }
        for name, values in columns.items()
    }
    features[STATE]["names"] = JOINTS
    table = pa.table({name: column_of(values) for name, values in columns.items()})
    pictures = {camera: [stamped(*row, number, size=size) for row in who] for number, camera in enumerate(cameras)}
    for camera in cameras:
        features[camera] = {"dtype": storage, "shape": [*size, 3], "names": ["height", "width", "channels"]}
        if storage == "image":
            table = table.append_column(
                camera, pa.array([{"bytes": png(p), "path": "x.png"} for p in pictures[camera]])
            )

    def statistics(span):
        found = {name: describe(values[span]) for name, values in columns.items() if values.dtype.kind != "U"}
        for camera in cameras:
            of_pixels = describe(np.array(pictures[camera][span])[:20, :: size[0] // 4, :: size[1] // 8] / 255)
            found[camera] = {
                key: value if key == "count" else [[[v]] for v in value] for key, value in of_pixels.items()
            }
        return found

    entries = [{"episode_index": i, "tasks": [tasks[i % len(tasks)]], "length": int(n)} for i, n in enumerate(lengths)]
    info = {
        "codebase_version": version,
        "robot_type": "testbot",
        "fps": fps if isinstance(fps, int) else float(fps),
        "total_episodes": len(lengths),
        "total_frames": len(frame),
        "total_tasks": len(tasks),
        "chunks_size": 1000,
        "splits": {"train": f"0:{len(lengths)}"},
        "features": features,
    }
    (root / "meta").mkdir(parents=True)
    videos = pictures if storage == "video" else {}
    if version == "v3.0":
        info |= _write_v3(root, table, videos, entries, spans, statistics, tasks, per_file, fps, video)
    else:
        info |= _write_v2(root, table, videos, entries, spans, tasks, fps, video)
    if version == "v2.1":
        write_lines(
            root / "meta/episodes_stats.jsonl",
            [{"episode_index": i, "stats": statistics(s)} for i, s in enumerate(spans)],
        )
    else:
        (root / "meta/stats.json").write_text(json.dumps(statistics(slice(None))))
    (root / "meta/info.json").write_text(json.dumps(info))
    return root


def write_table(path, table):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path)


def write_lines(path, lines):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))


def write_tasks(path, texts, numbers=None, word="task"):
    table = pa.table({f"{word}_index": numbers or list(range(len(texts))), word: list(texts)})
    metadata = {"index_columns": [word], "columns": [], "column_indexes": []}
    write_table(path, table.replace_schema_metadata({"pandas": json.dumps(metadata)}))


def _write_v2(root, table, videos, entries, spans, tasks, fps, video):
    for number, span in enumerate(spans):
        write_table(root / f"data/chunk-000/episode_{number:06d}.parquet", table[span])
        for camera, pictures in videos.items():
            write_video(root / f"videos/chunk-000/{camera}/episode_{number:06d}.mp4", pictures[span], fps, **video)
    write_lines(root / "meta/episodes.jsonl", entries)
    write_lines(root / "meta/tasks.jsonl", [{"task_index": i, "task": task} for i, task in enumerate(tasks)])
    return {
        "data_path": "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
        "video_path": "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4",
    }


def _write_v3(root, table, videos, entries, spans, statistics, tasks, per_file, fps, video):
    for file, first in enumerate(range(0, len(spans), per_file)):
        whole = slice(spans[first].start, spans[first : first + per_file][-1].stop)
        write_table(root / f"data/chunk-000/file-{file:03d}.parquet", table[whole])
        for camera, pictures in videos.items():
            write_video(video_file(root, camera, file), pictures[whole], fps, **video)
        for entry, span in zip(entries[first : first + per_file], spans[first:], strict=False):
            entry |= {
                "data/chunk_index": 0,
                "data/file_index": file,
                "dataset_from_index": span.start,
                "dataset_to_index": span.stop,
            }
            for camera in videos:
                times = {
                    "from_timestamp": (span.start - whole.start) / float(fps),
                    "to_timestamp": (span.stop - whole.start) / float(fps),
                }
                entry |= {
                    f"videos/{camera}/{key}": value
                    for key, value in ({"chunk_index": 0, "file_index": file} | times).items()
                }
            if len(spans) < 100:
                entry |= {
                    f"stats/{name}/{key}": v for name, summary in statistics(span).items() for key, v in summary.items()
                }
    write_table(root / EPISODES, pa.Table.from_pylist(entries))
    write_tasks(root / "meta/tasks.parquet", tasks)
    return {
        "data_path": "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
        "video_path": "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4",
    }


def read_items(root):
    """Each row of a v3.0 dataset with its task's text and its pictures, found as lerobot finds them."""
    root = Path(root)
    info = json.loads((root / "meta/info.json").read_text())
    tasks = pq.read_table(root / "meta/tasks.parquet")["task"].to_pylist()
    entries = [
        entry for path in sorted(root.glob("meta/episodes/*/*.parquet")) for entry in pq.read_table(path).to_pylist()
    ]
    items = [row for path in sorted(root.glob("data/*/*.parquet")) for row in pq.read_table(path).to_pylist()]
    videos = {}
    for item in items:
        item["task"], entry = tasks[item["task_index"]], entries[item["episode_index"]]
        for camera, feature in info["features"].items():
            if feature["dtype"] == "image":
                item[camera] = np.asarray(Image.open(io.BytesIO(item[camera]["bytes"])))
            elif feature["dtype"] == "video":
                path = video_file(root, camera, entry[f"videos/{camera}/file_index"])
                videos[path] = videos.get(path) or read_video(path)
                item[camera] = videos[path][
                    round((entry[f"videos/{camera}/from_timestamp"] + item["timestamp"]) * info["fps"])
                ]
    return items


def read_episodes(root, feature):
    """A numeric feature, as one float64 array for each episode."""
    tables = [pq.read_table(path, columns=[feature, "episode_index"]) for path in sorted(Path(root).glob("data/*/*"))]
    values, numbers = (
        np.array([cell for table in tables for cell in table[name].to_pylist()]) for name in tables[0].column_names
    )
    return [values[numbers == number].astype(np.float64) for number in np.unique(numbers)]


def assert_stamps_agree(root, cameras=(TOP,)):
    """Returns the (source, episode) of each of the release's episodes. `cameras` may give each one's number."""
    items = read_items(root)
    numbers = cameras if isinstance(cameras, dict) else {camera: number for number, camera in enumerate(cameras)}
    for item in items:
        for camera, number in numbers.items():
            assert read_stamp(item[camera]) == [*(int(value) % 256 for value in item[STATE][:3]), number]
    return [(int(item[STATE][0]), int(item[STATE][1])) for item in items if item["frame_index"] == 0]
