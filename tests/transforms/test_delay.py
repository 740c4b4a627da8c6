"""`delay` gives each row a later picture, in every format, and the proof notices any other."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import bags
import edits
import episeal
from episeal.model.findings import UserError
from episeal.recipe.mistakes import RecipeError
from episeal.transforms import delay
from folders import write_csv, write_images
from raw_files import actions, film, who, write_hdf5
from recordings import (
    STATE,
    TOP,
    WRIST,
    read_episodes,
    read_items,
    read_stamp,
    read_video,
    stamped,
    write_recording,
    write_video,
)
from remedies import refusal, warnings

BAG_CAMERA = "/top/image_raw/compressed"


def record(lengths=(10,), **keys):
    write_recording("raw/a", **{"fps": 10, "lengths": lengths, "cameras": (TOP, WRIST), "size": (32, 32)} | keys)


def rows(release):
    return np.concatenate(read_episodes(release.root, STATE))[:, 2].tolist()


def shown(release, camera=TOP):
    return [read_stamp(item[camera])[2] for item in read_items(release.root)]


def sample_times(release, stream=TOP):
    table = pq.read_table(release.root / "provenance/sample_times.parquet", filters=[("stream", "=", stream)])
    return table["time_ns"].to_numpy()


@pytest.mark.parametrize("storage", ["video", "image"])
def test_each_camera_has_its_own_delay_and_rows_without_a_picture_are_listed(project, storage):
    record(storage=storage)
    release = project.build(delay={"*top": 0.16, WRIST: -0.1})
    assert rows(release) == [*range(1, 8)]
    assert shown(release) == [*range(3, 10)]
    assert shown(release, WRIST) == [*range(7)]
    assert [release.sheet[0][key] for key in ("first_source_frame", "last_source_frame")] == ["1", "7"]
    assert episeal.open(release.root).origin(0)["notes"]["trimmed_rows"] == {"delay": 3}


def test_video_is_copied_with_at_most_the_frame_beside_it(project):
    record(lengths=(10, 10, 2), cameras=(TOP,), per_file=3)
    release = project.build(delay=0.3)
    clip = episeal.open(release.root).origin(1)["videos"][TOP]
    assert (clip["made"], clip["source_start"], clip["delay_frames"]) == ("cut", 13, 3)
    held = [read_stamp(picture)[1:3] for path in release.root.rglob("*.mp4") for picture in read_video(path)]
    assert held == [[episode, frame] for episode in (0, 1) for frame in range(2, 10)]
    assert "`delay` leaves none of its rows" in project.record("a")["episodes"][2]["filtered"]


def test_the_last_picture_of_a_dropped_episode_is_no_margin(project):
    record(lengths=(5, 9), cameras=(TOP,), options={"sc_threshold": "0"})
    release = project.build(sources=[{"path": "raw/a", "episodes": [1]}], delay=-0.1)
    held = [read_stamp(picture)[1:3] for path in release.root.rglob("*.mp4") for picture in read_video(path)]
    assert held == [[1, frame] for frame in range(8)]


def test_it_runs_before_the_sheet_the_trim_the_rate_and_formulas(project):
    record(lengths=(14,), storage="image")
    Path("r.csv").write_text("episode_id,keep_to\na#0,9\n")
    keys = {"trim": {"start": 0.1}, "fps": 5, "derive": {"ahead": f"next({STATE})[2]"}, "last_row": "drop"}
    release = project.build(delay={TOP: 0.3}, review="r.csv", **keys)
    assert rows(release) == shown(release, WRIST) == [1, 3, 5, 7]
    assert shown(release) == [4, 6, 8, 10]
    assert read_episodes(release.root, "ahead")[0].ravel().tolist() == [3, 5, 7, 9]


def test_a_sources_entry_replaces_the_datasets_and_no_split_changes(project):
    record(lengths=(6,) * 8, storage="image")
    plain = project.build(splits={"train": 0.5, "val": 0.5})
    source = {"path": "raw/a", "delay": {TOP: 0.3}, "per_record": {"a": {"delay": {TOP: 0.1}}}}
    release = project.build(sources=[source], rename={WRIST: "hand"}, delay={"hand": 0.2, TOP: 0.4})
    assert (shown(release), shown(release, "hand")) == ([1, 2, 3, 4] * 8, [2, 3, 4, 5] * 8)
    assert "takes its value from another entry" in project.report
    for column in ("split", "fingerprint"):
        assert [row[column] for row in release.sheet] == [row[column] for row in plain.sheet]


def test_a_success_moves_across_the_rows_that_a_trim_finds_idle(project):
    last = np.arange(10) == 9
    extra = {"arm": np.arange(10, dtype=np.float32).clip(max=4), "next.done": last, "next.success": last}
    record(storage="image", extra=extra)
    release = project.build(delay=0.2)
    assert read_episodes(release.root, "next.done")[0][-1] == 1
    assert "`delay` cuts" in warnings(release, "trim.flag_lost")[0]["message"]
    release = project.build(trim={"idle": "arm", "below": 0.5})
    assert read_episodes(release.root, "next.success")[0].ravel().tolist() == [0, 0, 0, 0, 1]
    assert not warnings(release, "trim.flag_lost")


def test_depth_and_next_pictures_go_with_their_camera(project):
    pictures, depth = film(2, 0, 7, size=(32, 32)), np.arange(1, 8, dtype=np.uint16).repeat(64).reshape(7, 8, 8)
    content = {
        "actions": actions(0, 6),
        "obs/joints": who(2, 0, 6),
        "obs/top": pictures[:6],
        "obs/top_depth": depth[:6],
    }
    write_hdf5("raw/a.h5", content | {"next_obs/top": pictures[1:]})
    features = {
        TOP: {"from": "obs/top"},
        f"next.{TOP}": {"from": "next_obs/top"},
        "top_depth": {"from": "obs/top_depth"},
    }
    release = project.build(sources=[{"path": "raw/*", "fps": 10, "task": "a", "features": features}], delay={TOP: 0.2})
    assert (shown(release), shown(release, f"next.{TOP}")) == ([2, 3, 4, 5], [3, 4, 5, 6])
    assert read_episodes(release.root, "top_depth")[0][:, 0, 0].tolist() == [3, 4, 5, 6]
    release = project.build(fps=5, depth={"top_depth": "mm"})
    assert (shown(release), shown(release, f"next.{TOP}")) == ([2, 4], [4, 6])
    assert [np.max(item["top_depth"]) for item in read_items(release.root)] == [3, 5]


@pytest.mark.parametrize(
    ("scene", "keys"), [(edits.libero, {}), (edits.campaign, {"rate": 5})], ids=["libero", "simulator"]
)
def test_it_counts_the_sources_frames_where_other_ops_drop_rows(project, scene, keys):
    sources = [scene()["sources"][0] | keys]
    plain = project.build(sources=sources)
    camera = next(name for name, feature in plain.info["features"].items() if feature["dtype"] == "video")
    origin = plain.manifest["episodes"][0]["origin"]
    release = project.build(delay=1 / plain.info["fps"] / origin["source_steps"][0])
    assert shown(release, camera)[:2] == [frame + 1 for frame in shown(plain, camera)[:2]]


def timed_bag():
    bags.write_bag("raw/a.mcap", bags.joints(range(0, 260, 10)) + bags.camera(range(0, 260, 10)))
    return {"sources": bags.source(BAG_CAMERA)}


def test_a_fast_camera_gives_pictures_from_between_the_rows(project):
    plain = project.build(**timed_bag())
    assert shown(plain) == [0, 50, 100, 150, 200, 250]
    for seconds, expected in ((0.022, [20, 70, 120, 170, 220]), (-0.03, [20, 70, 120, 170, 220]), (0.01, [10, 60])):
        release = project.build(delay=seconds)
        assert shown(release)[: len(expected)] == expected
        assert ((sample_times(release) - bags.START) / bags.MS).tolist() == shown(release)
        assert ((sample_times(release) - sample_times(release, STATE)) / 1e9 == round(seconds, 2)).all()


def test_a_bags_episode_takes_no_picture_from_beyond_its_markers(project):
    messages = bags.joints(range(0, 260, 10)) + bags.camera(range(0, 260, 10), delay=1)
    bags.write_bag("raw/a.mcap", messages + bags.words("/cue", (0, "a"), (125, "b")))
    release = project.build(sources=bags.source(BAG_CAMERA, episode_markers={"topic": "/cue"}), delay=0.04)
    assert shown(release) == [40, 90, 160, 210]


def test_a_timed_folder_delays_images_depth_and_copied_video(project):
    write_csv("raw/a/joints.csv", {"stamp": range(0, 600, 100), "j": range(6)})
    write_images("raw/a/top", 0, [f"{ms}.jpg" for ms in range(0, 550, 50)])
    write_video(Path("raw/a/wrist.mp4"), [stamped(0, 0, frame, 1) for frame in range(6)], fps=10)
    np.save("raw/a/depth.npy", np.arange(11, dtype=np.uint16).repeat(64).reshape(11, 8, 8))
    features = {
        STATE: {"file": "joints.csv", "field": "j", "time": {"field": "stamp", "unit": "ms"}},
        TOP: {"file": "top/{time}.jpg", "time": {"unit": "ms"}},
        WRIST: {"file": "wrist.mp4", "time": {"rate": 10}},
        "top_depth": {"file": "depth.npy", "time": {"rate": 20}},
    }
    sources = [{"path": "raw/*", "fps": 10, "task": "wipe", "features": features}]
    Path("r.csv").write_text("episode_id,keep_to\na#0,5\n")
    release = project.build(sources=sources, delay={TOP: 0.05, WRIST: 0.2}, review="r.csv")
    assert shown(release) == read_episodes(release.root, "top_depth")[0][:, 0, 0].tolist() == [1, 3, 5, 7]
    assert shown(release, WRIST) == (sample_times(release, WRIST) / 1e8).tolist() == [2, 3, 4, 5]
    assert release.manifest["episodes"][0]["origin"]["videos"][WRIST]["made"] == "cut"
    Path("raw/a/top/150.jpg").write_bytes(Path("raw/a/top/0.jpg").read_bytes())
    assert shown(project.build()) == [1, 0, 5, 7]


def test_mistakes_are_named(project):
    record(storage="image")
    with pytest.raises(RecipeError, match=r"For 160 ms, write 0\.16"):
        project.build(delay={TOP: 160})
    assert "`delay` has `top`, which is not a camera" in refusal(project, delay={"top": 0.1})
    release = project.build(delay={TOP: 0.04})
    assert "own picture is the nearest" in warnings(release, "source.unused_setting")[0]["message"]
    assert shown(release) == [*range(10)]


def plant(monkeypatch, seconds):
    """The transform applies other delays than the op that the proof sees."""
    start = delay.Delay.__init__
    monkeypatch.setattr(
        delay.Delay, "__init__", lambda self, op, *rest: start(self, replace(op, seconds=seconds), *rest)
    )


@pytest.mark.parametrize("storage", ["video", "image"])
@pytest.mark.parametrize(
    "applied", [(0.2, -0.2, -0.1), (0.2, -0.2, 0.2), (0.1, -0.2, 0.2)], ids=["sign", "one frame", "camera"]
)
def test_the_proof_finds_another_picture_in_the_right_rows(project, monkeypatch, storage, applied):
    cameras = (TOP, WRIST, "side")
    record(storage=storage, cameras=cameras)
    plant(monkeypatch, dict(zip(cameras, applied, strict=True)))
    with pytest.raises(UserError, match=r"differs from its source in the (frames|values) of"):
        project.build(delay={TOP: 0.2, WRIST: -0.2, "side": 0.1}, on_error="skip")


def test_the_proof_finds_other_sample_times(project, monkeypatch):
    plant(monkeypatch, {TOP: 0.03})
    assert "the sample times of" in refusal(project, **timed_bag(), delay=0.02)


def test_the_proof_finds_other_pictures_than_the_sample_times_name(project, monkeypatch):
    monkeypatch.setattr(delay.Delay, "_read_again", lambda _self, read, *_: read.episode)
    assert "proof.pictures" in refusal(project, **timed_bag(), delay=0.02)
