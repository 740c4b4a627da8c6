"""Runs in Macrodata Refiner's environment: the same jobs, with two shards and two workers."""

import os
import sys
from pathlib import Path

import av
import pyarrow.parquet as pq
import refiner
from refiner.launchers.local import LocalLauncher

SHARDS = WORKERS = 2
# episeal's defaults, which are also lerobot's.
ENCODER_OPTIONS = {"g": "2", "crf": "30", "preset": "12"}


class UntrackedLauncher(LocalLauncher):
    """Refiner's local launcher calls its makers' service even without a key. This one calls nobody."""

    def _register_tracked_job(self, *, stages):
        return None, None


def _launch(pipeline, output):
    assert hasattr(LocalLauncher, "_register_tracked_job"), "find out how this version reports to its service"
    launcher = UntrackedLauncher(pipeline=pipeline, name="bench", num_workers=WORKERS, rundir=f"{output}-run")
    assert not launcher.launch().failed


def merge(output, sources):
    roots = sorted(map(str, Path(sources).absolute().glob("day*")))
    _launch(refiner.read_lerobot(roots, num_shards=SHARDS).write_lerobot(output), output)


def convert(output, sources):
    os.environ["SVT_LOG"] = "1"
    cameras = ("cam0", "cam1")
    demos = refiner.read_hdf5(
        sorted(map(str, Path(sources).absolute().glob("*.hdf5"))),
        num_shards=SHARDS,
        groups="/data/demo_*",
        datasets={"action": "actions"} | {camera: f"obs/{camera}" for camera in cameras},
    )
    episodes = demos.map(lambda row: row.update(task="sort the parts")).to_robot_rows(
        task_key="task",
        fps=30,
        state_key=None,
        video_keys={f"observation.images.{camera}": camera for camera in cameras},
    )
    _launch(episodes.write_lerobot(output, codec="libsvtav1", encoder_options=ENCODER_OPTIONS), output)


def confirm(output, frames):
    """Counts rows and images in the files, as neither lerobot 0.7.1 nor Refiner itself can read its merge."""
    rows = sum(len(pq.read_table(path)) for path in Path(output).glob("data/*/*.parquet"))
    episodes = [pq.read_table(path) for path in Path(output).glob("meta/episodes/*/*.parquet")]
    lengths = [length for table in episodes for length in table["length"].to_pylist()]
    assert sum(lengths) == rows
    # Where the two shards meet within a source, Refiner can write one episode twice.
    assert rows - int(frames) in (0, *lengths)
    cameras = list(Path(output).glob("videos/*"))
    assert cameras
    for camera in cameras:
        assert sum(map(_av1_images, camera.rglob("*.mp4"))) == rows


def _av1_images(path):
    with av.open(path) as container:
        assert container.streams.video[0].codec_context.codec.canonical_name == "av1"
        return sum(1 for packet in container.demux(video=0) if packet.size)


if __name__ == "__main__":
    {job.__name__: job for job in (merge, convert, confirm)}[sys.argv[1]](*sys.argv[2:])
