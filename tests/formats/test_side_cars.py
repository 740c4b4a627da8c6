"""Files beside an HDF5 file, a Zarr store or a bag, times for arrays, and topics that are joined."""

from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import bags
from episeal.formats.bags.survey import survey
from folders import EPOCH_NS, source, write_csv
from raw_files import film, write_aloha, write_buffer, write_demos, write_hdf5
from recordings import STATE, TOP, WRIST, read_episodes, read_items, read_stamp, video_file, write_video
from remedies import refusal

MS = 10**6


def described(features, path="raw/*", **keys):
    return [{"path": path, "fps": 10, "task": "wipe", "features": features} | keys]


def frames_of(release, camera):
    """The episode and the frame that each row's picture shows."""
    return [tuple(read_stamp(item[camera])[1:3]) for item in read_items(release.root)]


def with_video(name, episode, frames=4):
    write_hdf5(f"raw/{name}.hdf5", {"action": np.arange(4.0)[:, None] + episode})
    write_video(Path(f"raw/{name}.mp4"), film(0, episode, frames), fps=10)
    return described({WRIST: {"file": "{stem}.mp4"}})


def test_each_file_takes_its_own_side_cars_and_an_edit_converts_only_it(project):
    for episode, name in enumerate("ab"):
        with_video(name, episode)
        write_csv(f"raw/{name}.csv", {"grip": [9, 8, 7, episode]})
        Path(f"raw/{name}.txt").write_text(f"wipe {name}")
    features = {WRIST: {"file": "{stem}.mp4"}, "action": ["action", {"file": "{stem}.csv"}]}
    release = project.build(sources=described(features, task={"file": "{stem}.txt"}))
    assert frames_of(release, WRIST) == [(episode, frame) for episode in range(2) for frame in range(4)]
    assert [rows[-1].tolist() for rows in read_episodes(release.root, "action")] == [[3, 0], [4, 1]]
    assert [row["tasks"] for row in release.sheet] == ["wipe a", "wipe b"]
    assert video_file(release.root, WRIST).exists()
    write_video(Path("raw/b.mp4"), film(0, 7, 4), fps=10)
    assert project.stale() == {"b": "changed"}


@pytest.mark.parametrize(
    ("frames", "file", "told"),
    [
        (3, "{stem}.mp4", "has 3 samples, and the arrays have 4 rows"),
        (6, "{stem}.mp4", "`spare_frames: 2`"),
        (4, "a.mp4", "Write `{stem}` in it"),
        (4, "{stem}.avi", "rename it to b.avi"),
    ],
)
def test_a_side_car_that_may_not_be_the_episodes_is_refused(project, frames, file, told):
    with_video("a", 0, frames)
    with_video("b", 1, frames)
    assert told in refusal(project, sources=described({WRIST: {"file": file}}, "raw/*.hdf5"))


def test_a_side_car_without_its_recording_has_a_remedy(project):
    with_video("a", 0)
    sources = with_video("b", 1)
    Path("raw/b.hdf5").unlink()
    assert "If it is a side-car, restore its recording" in refusal(project, sources=sources)


def test_the_episodes_of_a_store_take_videos_and_labels_from_beside_it(project):
    write_buffer("raw/a.zarr", (3, 4), pictures=None)
    for episode, frames in enumerate((3, 4)):
        write_video(Path(f"raw/a_videos/{episode}.mp4"), film(3, episode, frames), fps=10)
    write_csv("raw/takes.csv", {"take": [0, 1], "split": ["train", "val"]})
    labels = {"split": {"file": "takes.csv", "field": "[take={episode}].split"}}
    release = project.build(sources=described({TOP: {"file": "{stem}_videos/{episode}.mp4"}}, labels=labels))
    assert frames_of(release, TOP) == [(0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2), (1, 3)]
    assert [row["split"] for row in release.sheet] == ["train", "val"]


def test_the_episodes_of_one_file_do_not_share_a_video(project):
    write_demos("raw/a.hdf5", "robomimic", numbers=(0, 1), frames=4)
    write_video(Path("raw/a.mp4"), film(0, 0, 4), fps=10)
    assert "Write `{episode}`" in refusal(project, sources=described({WRIST: {"file": "{stem}.mp4"}}))


def test_arrays_at_different_rates_pair_by_their_times(project):
    arrays = {}
    for number in (2, 5):
        own = {"actions": np.arange(20.0)[:, None] + number, "fast": np.arange(20) * 20, "slow": np.arange(4) * 100}
        arrays |= {f"data/demo_{number}/{name}": values for name, values in own.items()}
        arrays[f"data/demo_{number}/top"] = film(0, number, 4)
        write_video(Path(f"raw/a_{number}.mp4"), film(0, number, 4, 1), fps=10)
    write_hdf5("raw/a.hdf5", arrays)
    slow = {"field": "slow", "unit": "ms"}
    features = {
        "action": {"from": "actions", "time": {"field": "fast", "unit": "ms"}},
        TOP: {"from": "top", "time": slow},
        WRIST: {"file": "{stem}_{episode}.mp4", "time": slow},
    }
    release = project.build(sources=described(features))
    assert [rows.tolist() for rows in read_episodes(release.root, "action")] == [[2, 7, 12, 17], [5, 10, 15, 20]]
    expected = [(number, frame) for number in (2, 5) for frame in range(4)]
    assert frames_of(release, TOP) == frames_of(release, WRIST) == expected
    assert [row["episode_id"] for row in release.sheet] == ["a#2", "a#5"]


def test_timed_episodes_that_share_their_arrays_keep_their_own_pictures(project):
    write_buffer("raw/a.zarr", (4, 4), extra={"data/stamp": np.tile(np.arange(4) / 10, 2)})
    time = {"field": "stamp", "unit": "s"}
    features = {STATE: {"from": "state", "time": time}, TOP: {"from": "top", "time": time}}
    release = project.build(sources=described(features))
    expected = [(episode, frame) for episode in range(2) for frame in range(4)]
    assert frames_of(release, TOP) == expected
    assert [tuple(item[STATE][1:3]) for item in read_items(release.root)] == expected


def test_a_time_keeps_a_layouts_doubt_about_colours(project):
    write_aloha("raw/a.hdf5", frames=4, jpeg=True)
    features = {"action": {"from": "action", "time": {"rate": 10}}, TOP: "observations/images/top"}
    assert "channel_order" in refusal(project, sources=described(features))


def test_an_array_without_a_time_does_not_change_its_speed(project):
    write_demos("raw/a.hdf5", "robomimic", numbers=(0,), frames=4)
    features = {"action": {"from": "actions", "time": {"rate": 10}}, TOP: "obs/top"}
    assert "`time: {rate: 20}`" in refusal(project, sources=described(features))


@pytest.mark.parametrize("bag", ["raw/a.mcap", "raw/a"])
def test_a_video_beside_a_bag_is_sampled_with_its_topics(project, bag):
    bags.write_bag(bag, bags.joints(range(0, 500, 10)))
    write_video(Path("raw/a.mp4"), film(0, 0, 5), fps=10)
    stamps = bags.START + (np.arange(5) * 100 + 25) * MS
    write_csv("raw/a.csv", {"stamp": stamps})
    video = {"file": "{stem}.mp4", "time": {"file": "{stem}.csv", "unit": "ns"}}
    release = project.build(sources=bags.source(fps=10, features={TOP: video}))
    rows = [(read_stamp(item[TOP])[2], item[STATE][0]) for item in read_items(release.root)]
    assert rows == [(frame, frame * 100 + 20) for frame in range(5)]
    times = pq.read_table(release.root / "provenance/sample_times.parquet", filters=[("stream", "=", TOP)])
    assert times["time_ns"].to_pylist() == stamps.tolist()
    assert "has no stamps" in refusal(project, sources=bags.source(features={TOP: {"file": "{stem}.mp4"}}))


def test_a_bags_folder_holds_its_task_and_labels(project):
    for name, success in (("a", "true"), ("b", "false")):
        bags.write_bag(f"raw/{name}", bags.joints(range(0, 300, 10)))
        Path(f"raw/{name}/notes.json").write_text(f'{{"task": "wave {name}", "success": {success}}}')
    task, success = ({"file": "notes.json", "field": field} for field in ("task", "success"))
    release = project.build(sources=bags.source(task=task, labels={"success": success}), where="label.success")
    assert {item["task"] for item in read_items(release.root)} == {"wave a"}


def test_two_arms_join_with_their_names(project):
    topics = ["/left/joint_states", "/right/joint_states"]
    left, right = bags.joints(range(0, 500, 10), topic=topics[0]), bags.joints(range(0, 500, 40), topic=topics[1])
    bags.write_bag("raw/a.mcap", left + right)
    parts = [{"topic": topic, "names": bags.JOINTS[:1]} for topic in topics]
    release = project.build(sources=bags.source(fps=10, features={STATE: parts}))
    assert release.info["features"][STATE]["names"] == [f"{side}_{bags.JOINTS[0]}" for side in ("left", "right")]
    assert read_episodes(release.root, STATE)[0].tolist() == [[0, 0], [100, 80], [200, 200], [300, 280], [400, 400]]
    assert release.validation["proof"] == {STATE: "copied"}


def test_init_proposes_both_arms_with_their_grippers(project):
    messages = []
    for side in ("right", "left"):
        messages += bags.joints(range(0, 500, 10), topic=f"/{side}/joint_states", names=bags.JOINTS[:2])
        messages += bags.words(
            f"/{side}/arm/command", *((ms, [ms, 1.0]) for ms in range(0, 500, 50)), kind="Float64MultiArray"
        )
        messages += bags.joints(range(0, 300, 5), topic=f"/{side}/gripper/command", names=["finger"])
    bags.write_bag("raw/a.mcap", messages)
    settings = survey(Path("raw/a.mcap")).settings
    assert {name: [part["topic"] for part in feature["from"]] for name, feature in settings["features"].items()} == {
        STATE: ["/left/joint_states", "/right/joint_states"],
        "action": ["/left/arm/command", "/left/gripper/command", "/right/arm/command", "/right/gripper/command"],
    }
    release = project.build(sources=[{"path": "raw/*", "task": "wipe"} | settings])
    assert read_episodes(release.root, "action")[0][-1, [0, 2]].tolist() == [400, pytest.approx(295, abs=1)]


@pytest.mark.parametrize(("name", "told"), [("next.success", "bag.outcome"), ("action.delta", "time.differences")])
def test_a_step_value_in_a_file_is_not_sampled_away(project, name, told):
    write_csv("raw/a/steps.csv", {"stamp": EPOCH_NS + np.arange(20) * 20 * MS, "value": 1 * (np.arange(20) == 7)})
    steps = {"file": "steps.csv", "time": {"field": "stamp", "unit": "ns"}}
    features = {STATE: steps, name: steps, TOP: None, WRIST: None}
    said = refusal(project, sources=source(features))
    assert told in said
    assert "`fps: 50`" in said
    assert len(read_episodes(project.build(sources=source(features, fps=50)).root, name)[0]) == 20
