"""Streams in files that pair by their times."""

import datetime
import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from episeal.formats.folders import by_time
from episeal.model.findings import ProofError
from folders import EPOCH_NS, joint_columns, source, write_csv, write_episode, write_images
from recordings import (
    JOINTS,
    STATE,
    TOP,
    WRIST,
    read_episodes,
    read_items,
    read_stamp,
    stamped,
    video_file,
    write_video,
)
from remedies import refusal

MS = 10**6
START = EPOCH_NS // MS * MS


def timed_episode(joint_times, top_times, wrist_times=None, as_stamp=int, unit="ns"):
    write_csv(
        "raw/a/joints.csv",
        {"stamp": [as_stamp(int(time)) for time in joint_times]} | joint_columns(0, len(joint_times)),
    )
    write_images("raw/a/top", 0, [f"{Decimal(int(time)) / 10**9:f}.jpg" for time in top_times])
    features = {
        STATE: {"file": "joints.csv", "time": {"field": "stamp", "unit": unit}},
        TOP: {"file": "top/{time}.jpg", "time": {"unit": "s"}},
        WRIST: None,
    }
    if wrist_times is not None:
        write_video(Path("raw/a/wrist.mp4"), [stamped(0, 0, frame, 1) for frame in range(len(wrist_times))], fps=10)
        np.save("raw/a/wrist.npy", wrist_times)
        features[WRIST] = {"file": "wrist.mp4", "time": {"file": "wrist.npy", "unit": "ns"}}
    return features


def every(period_ms, count, start=START):
    return start + period_ms * MS * np.arange(count)


@pytest.mark.parametrize("seed", range(3))
def test_each_row_has_the_nearest_image_and_the_latest_values(project, seed):
    random = np.random.default_rng(seed)
    joints, top, wrist = (
        every(period, 2000 // period, EPOCH_NS) + random.integers(0, period * MS // 2, 2000 // period)
        for period in (10, 33, 50)
    )
    release = project.build(sources=source(timed_episode(joints, top, wrist)))
    start, end = max(joints[0], top[0], wrist[0]), min(joints[-1], top[-1], wrist[-1])
    usable = np.flatnonzero(top >= joints[0])
    expected = []
    for tick in range(start, end + 1, 100 * MS):
        image = usable[np.abs(top[usable] - tick).argmin()]
        expected.append([image, np.flatnonzero(joints <= top[image])[-1], np.abs(wrist - top[image]).argmin()])
    items = read_items(release.root)
    assert [[read_stamp(item[TOP])[2], item[STATE][2], read_stamp(item[WRIST])[2]] for item in items] == expected
    assert release.info["features"][STATE]["names"] == JOINTS
    times = pq.read_table(release.root / "provenance/sample_times.parquet", filters=[("stream", "=", STATE)])
    assert times["time_ns"].to_pylist() == [joints[row] for _, row, _ in expected]


@pytest.mark.parametrize(
    ("unit", "as_stamp"),
    [
        ("s", lambda time: time / 10**9),
        ("ms", lambda time: time // MS),
        ("\N{MICRO SIGN}s", lambda time: time // 1000),
        (None, lambda time: (datetime.datetime(1970, 1, 1) + datetime.timedelta(milliseconds=time // MS)).isoformat()),
    ],
    ids=["s", "ms", "us", "dates"],
)
def test_equal_times_pair_in_any_unit_and_a_whole_video_passes(project, unit, as_stamp):
    times = every(100, 12)
    release = project.build(sources=source(timed_episode(times, times, times, as_stamp, unit)))
    assert [(item[STATE][2], read_stamp(item[TOP])[2]) for item in read_items(release.root)] == [
        (n, n) for n in range(12)
    ]
    assert video_file(release.root, WRIST).read_bytes() == Path("raw/a/wrist.mp4").read_bytes()


@pytest.mark.parametrize(
    ("joints", "unit", "told"),
    [
        (every(10, 200) // MS, "ns", "in ns, its 200 times give 1e+08 samples a second, and `fps` is 10"),
        (every(10, 200) // MS, "s", "they look like `ms`"),
        (every(10, 200) // MS, None, "`time: {unit: ms}`"),
        (np.delete(every(10, 200), range(50, 120)), "ns", "s old in"),
        (every(10, 200)[::-1], "ns", "steps back"),
        (every(10, 200) // 10**9 * 10**9, "ns", "too coarse"),
        (every(10, 200, start=0), "ns", "ends 1,714,373,554.419 s before"),
    ],
    ids=["too fast", "too late", "no unit", "gap", "backwards", "coarse", "other clock"],
)
def test_times_that_cannot_be_right_are_refused(project, joints, unit, told):
    assert told in refusal(project, sources=source(timed_episode(joints, every(100, 20), unit=unit)))


def test_a_stream_without_times_is_refused_beside_a_clock(project):
    features = timed_episode(every(100, 12), every(100, 12), every(100, 12)) | {WRIST: {"file": "wrist.mp4"}}
    assert "has no stamps and would start at 0 s" in refusal(project, sources=source(features))


def test_a_video_needs_one_time_for_each_frame(project):
    features = timed_episode(every(100, 12), every(100, 12), every(100, 12))
    np.save("raw/a/wrist.npy", every(100, 11))
    assert "has 12 images, and wrist.npy has 11 times" in refusal(project, sources=source(features))


def test_a_gap_can_cut_the_files_into_episodes(project):
    times = np.delete(every(100, 40), range(10, 25))
    release = project.build(sources=source(timed_episode(times, times), episode_gap=1))
    assert [rows[:, 2].tolist() for rows in read_episodes(release.root, STATE)] == [[*range(10)], [*range(10, 25)]]


@pytest.mark.parametrize(("rows", "is_sound"), [(33, False), (34, True), (36, True), (39, False)])
def test_streams_at_stated_rates_must_last_equally_long(project, rows, is_sound):
    write_csv(write_episode("raw/a", 0) / "joints.csv", joint_columns(0, rows))
    sources = source({STATE: {"file": "joints.csv", "time": {"rate": 30}}})
    if is_sound:
        assert read_episodes(project.build(sources=sources).root, STATE)[0][:, 2].tolist() == [*range(0, 36, 3)]
    else:
        assert f"with {rows} samples at 30 a second" in refusal(project, sources=sources)


@pytest.mark.parametrize("feature", [STATE, TOP])
def test_the_proof_finds_samples_that_are_one_late(project, monkeypatch, feature):
    take = by_time.TimedSamples.take

    def late(samples, positions):
        is_spoilt = samples.timed.name == feature
        return take(samples._replace(order=np.roll(samples.order, is_spoilt)), positions)

    monkeypatch.setattr(by_time.TimedSamples, "take", late)
    with pytest.raises(ProofError, match=r"proof\.(rows|pictures)"):
        project.build(sources=source(timed_episode(every(100, 12), every(100, 12))))


def test_the_real_droid_subset_samples_its_poses_as_its_authors_did(project, data):
    annotation = "annotation/{split}/{take}.json"
    features = {
        STATE: {"file": annotation, "field": "observation.state.cartesian_position", "time": {"rate": 15}},
        TOP: None,
        WRIST: {"file": "videos/{split}/{take}/2.mp4"},
    }
    root = data / "folders/droid-subset"
    sources = source(features, path=str(root), fps=5, task={"file": annotation, "field": "texts[0]"})
    assert "the episode's task is empty" in refusal(project, sources=sources)
    release = project.build(on_error="skip")
    released = [row for row in release.sheet if row["split"]]
    assert [row["split"] for row in released] == ["train", "val", "val"]
    for row, poses in zip(released, read_episodes(release.root, STATE), strict=True):
        name = row["episode_id"].removeprefix("droid-subset/").removesuffix("#0")
        theirs = np.array(json.loads((root / f"annotation/{name}.json").read_text())["states"])
        np.testing.assert_array_equal(poses, theirs[:, :6])
