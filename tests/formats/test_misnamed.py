"""A refusal does not ask to restore what is there under another name."""

from pathlib import Path

import h5py
import pytest

import damage
from raw_files import write_demos, write_real_robot
from recordings import TOP, write_recording
from remedies import refusal
from rlds_files import write_rlds

VIDEOS = f"videos/chunk-000/{TOP}"
RAW = {"path": "raw/*", "fps": 10, "task": "fold"}


def assert_names(said, other):
    assert other in said
    assert "restore" not in said.lower()


@pytest.mark.parametrize(
    ("version", "name", "other"),
    [
        ("v2.1", VIDEOS, "videos/chunk-000/cam_high"),
        ("v3.0", f"videos/{TOP}", "videos/top"),
        ("v3.0", f"videos/{TOP}/chunk-000/file-000.mp4", f"videos/{TOP}/chunk-000/file-000.mkv"),
        ("v2.1", f"{VIDEOS}/episode_000001.mp4", f"{VIDEOS}/episode_000001.MP4"),
        ("v2.1", "data/chunk-000/episode_000001.parquet", "data/chunk-000/episode_1.parquet"),
        ("v2.1", "meta/episodes.jsonl", "meta/episodes.json"),
    ],
)
def test_lerobot_files(project, version, name, other):
    root = write_recording("raw/a", version=version, lengths=[4, 4], cameras=(TOP,))
    (root / name).rename(root / other)
    assert_names(refusal(project), Path(other).name)


def test_a_lerobot_column(project):
    root = write_recording("raw/a", lengths=[4], cameras=())
    damage.change_table(root, lambda table: table.rename_columns({"action": "actions"}))
    assert_names(refusal(project), "`actions`")


def test_a_video_beside_a_buffer(project):
    root = write_real_robot("raw/robot")
    (root / "videos/1/0.mp4").rename(root / "videos/1/0.avi")
    assert_names(refusal(project, sources=[RAW]), "0.avi")


def test_an_array_of_one_episode(project):
    with h5py.File(write_demos("raw/demos.hdf5", "robomimic"), "a") as file:
        file.move("data/demo_2/obs/top", "data/demo_2/obs/Top")
    assert_names(refusal(project, sources=[RAW]), "has `obs/Top`, where most episodes have `obs/top`")


def test_shards_of_a_renamed_rlds_dataset(project):
    write_rlds("raw/set/1.0.0", {"train": [1]})
    (shard,) = Path("raw/set/1.0.0").glob("*tfrecord*")
    shard.rename(shard.with_name("old_" + shard.name))
    assert_names(refusal(project, sources=[{"path": "raw/set/1.0.0", "fps": 5}]), "old_" + shard.name)
