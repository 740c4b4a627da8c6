"""Gaps in a source's own times, and chunks that its arrays lack."""

from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pytest
import zarr

import damage
from episeal.formats.clocks import gaps_in
from raw_files import actions, write_buffer, write_hdf5
from recordings import write_recording
from remedies import paste, refusal
from rlds_files import tensor, write_rlds

SOURCE = {"path": "raw/*", "fps": 10, "task": "fold"}
ROWS = 30


def times(gap, at=20):
    return np.arange(ROWS) / 10 + gap * (np.arange(ROWS) >= at)


def write_take(path, stamps, moments):
    state = np.column_stack([np.sin(moments), moments / 4])
    write_hdf5(path, {"action": state + 0.01, "observations/qpos": state, "observations/stamp": stamps})


@pytest.mark.parametrize("unit", [1, 1e3, 1e6, 1e9])
def test_a_gap_is_found_in_any_unit(unit):
    stamps = (1.7e9 + times(3)) * unit
    (gap,) = gaps_in(["timestamp", "height"], lambda _: stamps if unit == 1 else stamps.astype(np.int64), 10)
    assert gap == ("timestamp", 20, pytest.approx(3.1, abs=0.01))


@pytest.mark.parametrize(
    "stamps",
    [
        times(0.27),
        np.where(np.arange(ROWS) % 9 == 0, 0, 1.7e9 + times(0)),
        np.where((np.arange(ROWS) > 5) & (np.arange(ROWS) < 18), 0.5, times(0)),
        times(3)[::-1],
        np.arange(ROWS),
    ],
    ids=["jitter", "blank stamps", "a stalled sensor", "a countdown", "a counter"],
)
def test_what_is_no_gap(stamps):
    assert not gaps_in(["time"], lambda _: stamps, 10)


def test_a_gap_is_a_fault_of_its_episode_unless_the_arm_waits(project):
    write_take("raw/moving.h5", times(3), times(3))
    write_take("raw/waiting.h5", times(3), times(-0.1))
    said = refusal(project, sources=[dict(SOURCE)], drop_features=["observation.stamp"])
    assert "jumps by 3.1 s between the source's frames 19 and 20" in said
    assert "waiting" not in said
    assert paste(project, said, "accept").info["total_episodes"] == 2


def test_a_gap_that_is_cut_off_is_no_fault(project):
    write_take("raw/a.h5", times(3), times(3))
    assert "time.gap" in refusal(project, sources=[SOURCE], fps=5, trim={"end": 0.5})
    assert project.build(trim={"end": 1}).info["total_frames"] == 10
    Path("r.csv").write_text("episode_id,keep_from\na#0,20\n")
    assert project.build(trim=None, review="r.csv").info["total_frames"] == 5


def test_a_gap_in_lerobot(project):
    def stalled(table):
        is_late = (table["episode_index"].to_numpy() == 1) & (table["frame_index"].to_numpy() >= 4)
        return damage.replace_column(
            table, "timestamp", pa.array(table["timestamp"].to_numpy() + np.float32(2) * is_late)
        )

    damage.change_table(write_recording("raw/a", version="v2.1", lengths=[8, 8], cameras=()), stalled)
    release = project.build(on_error="skip")
    assert [(found["code"], found["episode"]) for found in release.findings("fault")] == [("time.gap", 1)]


def test_a_gap_in_rlds(project):
    write_rlds("raw/set/1.0.0", {"train": [1]}, lambda _: {"timestamp": (tensor("int64"), np.array([0, 200, 4000]))})
    assert "time.gap" in refusal(
        project, sources=[{"path": "raw/set/1.0.0", "fps": 5}], drop_features=["source.timestamp"]
    )


def faulty(release):
    return {found["episode"] for found in release.findings("fault") if found["code"] == "source.gaps"}


@pytest.mark.parametrize(("chunk", "episodes"), [("action/1.0", {0, 1}), ("state/0.0", {0}), ("top/2.0.0.0", {1})])
def test_a_lost_chunk_is_a_fault_of_its_episodes(project, chunk, episodes):
    (write_buffer("raw/b.zarr", (7, 9, 5)) / "data" / chunk).unlink()
    assert faulty(project.build(sources=[SOURCE], on_error="skip")) == episodes


def test_a_lost_chunk_in_a_store_for_training(project):
    (write_buffer("raw/b.zarr", (7, 9, 5), zarr_format=3, pictures=None) / "data/action/c/2/0").unlink()
    said = refusal(project, kind="zarr", sources=[{"path": "raw/*"}])
    assert "episode 1: `data/action` lacks a chunk for 5 of the episode's 9 rows, from row 3 on" in said
    assert faulty(project.build(on_error="skip")) == {1}
    assert not faulty(project.build(sources=[{"path": "raw/*", "accept": ["source.gaps"]}]))


def test_lost_episode_ends(project):
    (write_buffer("raw/b.zarr", [2] * 7, pictures=None) / "meta/episode_ends/0").unlink()
    assert "`meta/episode_ends` lacks a chunk" in refusal(project, sources=[SOURCE], on_error="skip")


def test_shards_and_sparse_arrays(project):
    root = zarr.open_group(write_buffer("raw/b.zarr", (4, 4, 4, 4), zarr_format=3, pictures=None))
    action = root.create_array("data/action", shape=(16, 4), dtype="f8", chunks=(2, 2), shards=(8, 4), overwrite=True)
    action[:] = actions(0, 16)
    sparse = {"done": np.arange(16) % 4 == 3, "reward": np.eye(16)[-1] / 3, "base": np.zeros((16, 2))}
    for name, values in sparse.items():
        root.create_array(f"data/{name}", data=values, chunks=(1, *values.shape[1:]))
    assert project.build(sources=[SOURCE]).info["total_episodes"] == 4

    action[4:6, 2:] = 0
    action[8:] = 0  # which removes the shard
    assert faulty(project.build(sources=[SOURCE | {"name": "damaged"}], on_error="skip")) == {1, 2, 3}


@pytest.mark.parametrize("options", [{}, {"chunks": (4, 4)}, {"chunks": (4, 4), "compression": "gzip"}])
def test_hdf5_that_was_never_written(project, options):
    with h5py.File(write_hdf5("raw/a.h5", {"observations/qpos": actions(0, 10)}), "a") as file:
        action = file.create_dataset("action", (10, 4), "f8", **options)
        if options:
            action[:8] = actions(1, 8)
    assert f"lacks a chunk for {2 if options else 10} of" in refusal(project, sources=[SOURCE])


def write_sparse(**arrays):
    """Two episodes of 30 rows, in a store that leaves out blank chunks of 10 rows."""
    root = zarr.open_group("raw/b.zarr", mode="w", zarr_format=2)
    root.create_array("meta/episode_ends", data=np.array([30, 60]))
    for name, values in arrays.items():
        root.create_array(f"data/{name}", data=values, chunks=(10, *values.shape[1:]))


@pytest.mark.parametrize("feature", ["action", "observation.state"])
def test_a_gripper_may_lack_a_chunk_only_between_blank_rows(project, feature):
    grip = np.ones((60, 1))
    grip[7:23] = 0
    write_sparse(action=actions(0, 60), state=actions(1, 60), grip=grip)
    Path("raw/b.zarr/data/grip/4.0").unlink()
    features = {feature: {"from": [feature.removeprefix("observation."), "grip"]}}
    assert faulty(project.build(sources=[SOURCE | {"features": features}], on_error="skip")) == {1}


@pytest.mark.parametrize(("trouble", "episodes"), [(None, set()), ("moves", {1}), ("grips", {1})])
def test_differences_may_lack_the_chunks_in_which_the_robot_rests(project, trouble, episodes):
    action = np.random.default_rng(0).normal(0, 0.01, (60, 4))
    action[:13] = action[40:50] = 0
    state = 0.3 + np.cumsum(action, axis=0) - action
    if trouble == "moves":
        state[40:50] += np.arange(10)[:, None] / 100
    if trouble == "grips":
        action[35:40, -1] = action[50:, -1] = 1
    write_sparse(action=action, state=state)
    assert faulty(project.build(sources=[SOURCE], on_error="skip")) == episodes


def iso(seconds):
    return np.datetime_as_string(
        np.datetime64("2026-03-01") + (seconds * 1000).round().astype("m8[ms]"), timezone="UTC"
    )


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("stamp", lambda seconds: np.column_stack(np.divmod((seconds * 1e9).round().astype(np.int64), 10**9))),
        ("stamps", lambda seconds: np.column_stack([seconds, seconds + 0.002])),
        ("time", lambda seconds: iso(seconds).astype("S")),
        ("elapsed", lambda seconds: seconds),
    ],
    ids=["seconds and nanoseconds", "two sensors", "text", "elapsed"],
)
def test_a_gap_is_found_in_any_form(project, name, written):
    for take, gap in (("broken", 3), ("whole", 0)):
        state = np.column_stack([np.sin(times(gap)), times(gap)])
        write_hdf5(f"raw/{take}.h5", {"action": state, name: written(times(gap))})
    said = refusal(project, sources=[SOURCE])
    assert f"`{name}` jumps by 3.1 s between the source's frames 19 and 20" in said
    assert "whole" not in said


def test_a_clock_that_restarts_is_a_gap_if_the_arm_jumps(project):
    write_take("raw/jumping.h5", times(-2), times(3))
    write_take("raw/steady.h5", times(-2), times(0))
    said = refusal(project, sources=[SOURCE])
    assert "jumps by -1.9 s between the source's frames 19 and 20" in said
    assert "steady" not in said
