"""Generates the benchmarks' inputs. Long videos repeat one short clip by packet copy."""

import json
import multiprocessing
import os
import struct
from functools import partial
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import zarr
from PIL import Image

from episeal.formats.lerobot import writer
from episeal.model.columns import from_numpy, to_numpy
from episeal.model.layout import CAMERA_AXES, INDEX_TYPES, Feature, Layout
from episeal.recipe.encoding import Encoding
from episeal.statistics.exact import QUANTILES, describe, describe_episodes
from episeal.statistics.pictures import Histogram
from episeal.storage import parquet
from episeal.video.cut import copy_spans
from episeal.video.decode import pictures_at
from episeal.video.encode import encode
from episeal.video.packets import Packets

FPS, CLIP_FRAMES = 30, 120
VECTORS = ("action", "observation.state")


def footage(height, width, frames, seed=0):
    """A real camera's pictures if EPISEAL_TEST_DATA names the sample recordings, and otherwise drawn ones."""
    if not (data := os.environ.get("EPISEAL_TEST_DATA")):
        return drawn_footage(height, width, frames, seed)
    videos = sorted(Path(data).glob("real/cr5-banana/videos/*/*/*.mp4"))
    packets = Packets.scan(path := videos[seed % len(videos)], path.name)
    first = max(packets.frames - frames, 0) // 2
    pictures = pictures_at(packets, range(first, first + frames))
    return (np.asarray(Image.fromarray(picture).resize((width, height))) for picture in pictures)


def drawn_footage(height, width, frames, seed):
    """A moving view of a scene with detail at every scale, and sensor noise."""
    random = np.random.default_rng(seed)
    size = (width + 2 * frames, height + frames)
    scene = np.zeros((size[1], size[0], 3))
    for cell, weight in ((64, 0.5), (16, 0.3), (4, 0.2)):
        coarse = random.integers(0, 256, (size[1] // cell + 2, size[0] // cell + 2, 3), np.uint8)
        scene += weight * np.asarray(Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC))
    for frame in range(frames):
        view = scene[frame : frame + height, 2 * frame : 2 * frame + width]
        yield np.clip(view + random.normal(0, 2, (height, width, 1)), 0, 255).astype(np.uint8)


def episode_lengths(episodes, frames):
    """Uneven, and all but the last are even numbers, so that each episode starts on a key frame."""
    weights = np.random.default_rng(0).uniform(0.6, 1.4, episodes)
    starts = 2 * np.round(np.append(0, weights.cumsum()[:-1]) / weights.sum() * frames / 2).astype(int)
    return np.diff(starts, append=frames)


def write_recordings(
    folder, sources, episodes, frames, sizes, *, widths=(41, 76), first=0, quality=None, pictures=footage
):
    folder.mkdir(parents=True)
    clips, samples = {}, {}
    for number, size in enumerate(sizes):
        camera, path = f"observation.images.cam{number}", folder / f".clip{number}.mp4"
        encode(pictures(*size, CLIP_FRAMES, number), path, FPS, Encoding(quality=quality))
        clips[camera], samples[camera] = Packets.scan(path, path.name), next(pictures(*size, 1, number))
    days = enumerate(np.array_split(episode_lengths(episodes, frames), sources), first)
    recordings = [(folder / f"day{number:02d}", number, lengths.tolist()) for number, lengths in days]
    _on_all_cores(partial(_write_recording, clips=clips, samples=samples, widths=widths), recordings)


def _on_all_cores(write, recordings):
    if len(recordings) == 1:
        write(*recordings[0])
        return
    with multiprocessing.get_context("spawn").Pool() as pool:
        pool.starmap(write, recordings)


def write_tiny_recordings(folder, count):
    """Each has one episode of ten frames, with values of its own and a camera of 64x64."""
    folder.mkdir(parents=True)
    camera, path, pictures = "observation.images.cam0", folder / ".clip.mp4", list(footage(64, 64, 10))
    encode(pictures, path, FPS, Encoding())
    clips = {camera: Packets.scan(path, path.name)}
    recordings = [(folder / f"take{number:05d}", number, [10]) for number in range(count)]
    _on_all_cores(partial(_write_recording, clips=clips, samples={camera: pictures[0]}, widths=(7, 7)), recordings)


def assert_exact_quantiles(sources, release):
    tables = [pq.read_table(path, columns=["action"]) for path in sources.glob("*/data/*/*.parquet")]
    values, stored = to_numpy(pa.concat_tables(tables)["action"]), json.loads((release / "meta/stats.json").read_text())
    expected = np.quantile(values.astype(np.float64), list(QUANTILES.values()), axis=0)
    np.testing.assert_allclose([stored["action"][name] for name in QUANTILES], expected, rtol=0, atol=1e-12)


def write_many_tasks(root, count):
    """One episode without cameras, with another task on every row."""
    _write_recording(root, 0, [count], {}, {}, (7, 7), [f"move part {number}" for number in range(count)])


def _write_recording(root, seed, lengths, clips, samples, widths, tasks=None):
    """The rows take the `tasks` in turn. Without any, the recording has one of its own."""
    widths = dict(zip(VECTORS, widths, strict=True))
    features = {name: Feature(dtype="float32", shape=[width]) for name, width in widths.items()}
    for camera, clip in clips.items():
        info = {"video.codec": "av1", "video.fps": FPS, "is_depth_map": False}
        features[camera] = Feature(
            dtype="video", shape=[clip.stream.height, clip.stream.width, 3], names=CAMERA_AXES, info=info
        )
    layout, random = Layout(fps=FPS, robot_type="bench", features=features), np.random.default_rng(seed)
    total, starts = sum(lengths), np.cumsum([0, *lengths]).tolist()
    columns = {
        name: random.normal(0, 0.01, (total, width)).cumsum(axis=0).astype(np.float32) for name, width in widths.items()
    }
    frame = np.concatenate([np.arange(length) for length in lengths])
    tasks = tasks or [f"insert the peg, day {seed}"]
    task_index = frame % len(tasks)
    counters = [frame / FPS, frame, np.repeat(np.arange(len(lengths)), lengths), np.arange(total), task_index]
    numeric = columns | {name: values[:, None] for name, values in zip(INDEX_TYPES, counters, strict=True)}
    start = writer.Start()
    rows = {name: from_numpy(values) for name, values in columns.items()}
    rows["task_index"] = pa.array(tasks).take(task_index)
    texts = {"tasks": {task: number for number, task in enumerate(tasks)}}
    parquet.write_table(root / writer.data_name(0), writer.numbered_rows(pa.table(rows), layout, lengths, start, texts))
    writer.write_metadata(root, layout, writer.Start(1, len(lengths), total), texts, {})

    for camera, clip in clips.items():
        (path := root / writer.video_name(camera, 0)).parent.mkdir(parents=True)
        copy_spans(clip, [range(min(clip.frames, total - first)) for first in range(0, total, clip.frames)], path)
        with path.open("r+b") as file:  # the brand's minor version, so that no two files are equal and stored only once
            file.seek(12)
            file.write(struct.pack(">I", seed))

    of_cameras = {
        camera: Histogram.of([picture], features[camera], 1).describe() for camera, picture in samples.items()
    }

    counts = np.array(lengths)
    of_episodes = {
        name: describe_episodes(values.T, counts) | {"count": counts[:, None]} for name, values in numeric.items()
    }
    for camera, summary in of_cameras.items():
        of_episodes[camera] = {key: np.tile(values, (len(counts), 1)) for key, values in summary.items()}
    entries = [
        writer.Entry(n, tasks, dict.fromkeys(clips, (0, first))) for n, first in zip(lengths, starts, strict=False)
    ]
    table = writer.side_by_side(
        writer.episode_entries(layout, entries, start), writer.statistics_columns(layout, of_episodes)
    )
    writer.write_episode_table(root, (table.slice(first, 2000) for first in range(0, len(table), 2000)))
    writer.write_statistics(
        root, layout, {name: describe(values, total) for name, values in numeric.items()} | of_cameras
    )


def write_demos(path, demos, frames, cameras, size, seed=0):
    """Uncompressed pictures, as ALOHA stores them. They repeat after a few seconds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    clips = [
        np.stack(list(footage(*size, min(frames, CLIP_FRAMES), cameras * seed + camera))) for camera in range(cameras)
    ]
    with h5py.File(path, "w") as file:
        for demo in range(demos):
            file[f"data/demo_{demo}/actions"] = np.random.default_rng([seed, demo]).normal(size=(frames, 14))
            for camera, clip in enumerate(clips):
                array = file.create_dataset(
                    f"data/demo_{demo}/obs/cam{camera}", (frames, *size, 3), "u1", chunks=(1, *size, 3)
                )
                for start in range(0, frames, len(clip)):
                    array[start : start + len(clip)] = np.roll(clip[: frames - start], demo, axis=2)


def write_depth(path, frames):
    """Millimetres of 640x480: a sloping table with a moving box on it, and sensor noise."""
    path.parent.mkdir(parents=True, exist_ok=True)
    random, (y, x) = np.random.default_rng(0), np.mgrid[:480, :640]
    with h5py.File(path, "w") as file:
        file["action"] = random.normal(size=(frames, 7))
        depth = file.create_dataset("depth", (frames, 480, 640), "u2", chunks=(1, 480, 640))
        for frame in range(frames):
            depth[frame] = 900 + y - 200 * (np.hypot(x - frame, y - 240) < 80) + random.integers(0, 5, x.shape)


def write_field(folder, shape):
    """A smooth field with noise, on a grid of 0.01, a tenth of it invalid."""
    folder.mkdir(parents=True)
    random, (y, x) = np.random.default_rng(0), np.mgrid[: shape[2], : shape[3]]
    with h5py.File(folder / "field.h5", "w") as file:
        file.update({"timestamps_s": np.arange(shape[0]) / 2, "heights_m": np.arange(shape[1]) * 5.0})
        field = file.create_dataset("rss_dbm", shape, "f4", chunks=(1, 1, *shape[2:]), compression=hdf5plugin.Zstd())
        for step, level in np.ndindex(shape[:2]):
            loss = 25 * np.log10(np.hypot(np.hypot(x - 9 * step, y - 200), 10 + level))
            values = np.round(-20 - loss + random.normal(0, 1, x.shape), 2)
            field[step, level] = np.where((x // 16 + y // 16) % 10 == 0, np.nan, values)


def write_buffer(path, episodes, steps):
    """A replay buffer with each episode's cloud on every row, chunked as the published ones are."""
    root, random, rows = zarr.open_group(path, mode="w", zarr_format=2), np.random.default_rng(0), episodes * steps
    root.create_array("meta/episode_ends", data=np.arange(1, episodes + 1) * steps)
    root.create_array("data/action", data=random.normal(size=(rows, 24)), chunks=(1000, 24))
    root.create_array("data/stroke_ids", data=np.zeros(rows), chunks=(1000,))
    clouds = root.create_array("data/point_cloud", shape=(rows, 5120, 3), chunks=(1000, 1000, 3), dtype="f8")
    of_episodes = random.normal(size=(episodes, 5120, 3))
    for start in range(0, rows, 1000):
        clouds[start : start + 1000] = of_episodes[np.arange(start, min(rows, start + 1000)) // steps]
