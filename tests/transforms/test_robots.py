"""Several robots in one release."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import damage
from episeal.model.findings import UserError
from project import lines_of
from recordings import (
    JOINTS,
    STATE,
    TOP,
    WRIST,
    assert_stamps_agree,
    read_episodes,
    read_items,
    read_stamp,
    write_recording,
)

pytestmark = pytest.mark.integration


def two_robots(storage="video"):
    write_recording("raw/arm", cameras=(TOP, WRIST), storage=storage, lengths=[70, 9])
    wide = np.random.default_rng(0).normal(5, 1, (20, 4))
    root = write_recording("raw/hand", source=2, storage=storage, lengths=[11, 9], extra={"action": wide})
    damage.set_info(root, robot_type="Hand / v2")
    return wide


@pytest.mark.parametrize("storage", ["video", "image"])
def test_padding_and_black_cameras_are_recorded_for_each_robot(project, storage):
    wide = two_robots(storage)

    release = project.build(derive={"action": "pad(action, 6)"}, missing_cameras="black", exports=["lerobot-v2.1"])

    assert assert_stamps_agree(release.root) == [(1, 0), (1, 1), (2, 0), (2, 1)]
    assert "earlier builds" not in project.said
    for item in read_items(release.root):
        assert item[f"has_camera.{WRIST}"] == (is_real := item[STATE][0] == 1)
        assert read_stamp(item[WRIST]) == [*item[STATE][:3], 1] if is_real else item[WRIST].max() == 0
    narrow = np.concatenate(read_episodes("raw/arm", "action"))
    padded = np.r_[np.pad(narrow, [(0, 0), (0, 3)]), np.pad(wide, [(0, 0), (0, 2)]).astype(np.float32)]
    assert np.array_equal(np.concatenate(read_episodes(release.root, "action")), padded)
    assert release.json("meta/stats.json")["action"]["mean"] == pytest.approx(padded.mean(axis=0))

    robots = release.json("meta/robots.json")["robots"]
    found = {name: (one["episodes"], one["channels"]["action"]["real"], one["cameras"]) for name, one in robots.items()}
    assert found == {"testbot": ([0, 1], [0, 1, 2], [TOP, WRIST]), "hand_v2": ([2, 3], [0, 1, 2, 3], [TOP])}
    assert [row["robot"] for row in release.sheet] == ["testbot", "testbot", "hand_v2", "hand_v2"]
    for robot, rows in zip(robots.values(), (padded[:79], padded[79:]), strict=True):
        assert release.json(robot["statistics"])["action"]["q99"] == pytest.approx(np.quantile(rows, 0.99, axis=0))
    assert "quality.dead_channel" not in {
        one["code"] for one in release.findings("warning") if "pad_" in one["message"]
    }
    assert any("black frames" in line for line in release.validation["not_checked"])
    assert release.root.name == project.clean_release()


def test_black_pictures_of_an_earlier_release_never_pass_for_real(project):
    two_robots("image")
    shutil.copytree(project.build(derive={"action": "pad(action, 4)"}, missing_cameras="black").root, "earlier")
    flag, rename = f"has_camera.{WRIST}", {WRIST: "hand"}
    with pytest.raises(UserError, match=f"Keep `{flag}`, and rename it to `has_camera.hand`"):
        project.build(sources=[{"path": "earlier", "rename": rename}, "raw/hand"])

    release = project.build(sources=[{"path": "earlier", "rename": rename | {flag: "has_camera.hand"}}, "raw/hand"])

    assert all(item["has_camera.hand"] == item["hand"].any() for item in read_items(release.root))


def test_an_earlier_release_keeps_its_robots_apart(project):
    two_robots("image")
    keys = {"derive": {"action": "pad(action, 4)"}, "missing_cameras": "black"}
    first = project.build(**keys)
    shutil.copytree(first.root, "earlier")
    robots = first.json("meta/robots.json")

    second = project.build(sources=["earlier"])
    assert second.json("meta/robots.json") == robots
    assert [second.json(robot["statistics"])["action"] for robot in robots["robots"].values()] == [
        first.json(robot["statistics"])["action"] for robot in robots["robots"].values()
    ]
    assert project.build(derive={}, missing_cameras=None).json("meta/robots.json") == robots
    with pytest.raises(UserError, match=r"accept: \[robots.not_carried\]"):
        project.build(derive={"action": "action[1:4]"})


@pytest.mark.parametrize(
    ("a", "b", "keys"),
    [
        ({}, {"rename": {"action": "command"}}, {}),
        ({"derive": {"grip": "action[0:2]"}}, {"derive": {"gripper": "action[0:2]"}}, {}),
        ({"derive": {"x": f"{STATE}[[3, 4]]"}}, {"derive": {"x": f"{STATE}[[4, 3]]"}}, {}),
        ({}, {"reorder": {STATE: JOINTS[::-1]}}, {"rename": {STATE: "state"}}),
    ],
)
def test_the_remedy_works_on_top_of_other_transforms(project, a, b, keys):
    for source, name in enumerate("ab"):
        write_recording(f"raw/{name}", source=source, cameras=())
    with pytest.raises(UserError) as refusal:
        project.build(sources=[{"path": "raw/a"} | a, {"path": "raw/b"} | b], **keys)

    lines = lines_of(refusal.value)
    project.dataset["sources"][1]["per_record"] = lines.pop("per_record", {})

    assert project.build(**lines).info["total_episodes"] == 8


def test_one_refusal_settles_every_difference(project):
    write_recording("raw/a", cameras=(TOP, WRIST), fps=50, extra={"debug": np.ones(47)})
    write_recording("raw/b", source=2, size=(128, 128), extra={"action": np.ones((47, 7))})
    with pytest.raises(UserError) as refusal:
        project.build()

    lines = lines_of(refusal.value)

    assert lines.keys() == {"fps", "resample", "derive", "resize", "missing_cameras", "drop_features"}
    assert len(assert_stamps_agree(project.build(**lines).root)) == 8


def test_new_recordings_beside_an_earlier_release_get_a_true_flag(project):
    two_robots("image")
    shutil.copytree(project.build(derive={"action": "pad(action, 4)"}, missing_cameras="black").root, "earlier")
    with pytest.raises(UserError) as refusal:
        project.build(sources=["earlier", "raw/arm"], missing_cameras=None)

    release = project.build(**lines_of(refusal.value))

    assert all(item[f"has_camera.{WRIST}"] == item[WRIST].any() for item in read_items(release.root))


def test_a_camera_that_is_dropped_from_an_earlier_release_takes_its_flag_along(project):
    two_robots("image")
    shutil.copytree(project.build(derive={"action": "pad(action, 4)"}, missing_cameras="black").root, "earlier")
    flag = f"has_camera.{WRIST}"
    with pytest.raises(UserError, match=f"Drop `{flag}` too"):
        project.build(sources=[{"path": "earlier", "drop_features": [WRIST]}, "raw/arm"])

    release = project.build(sources=[{"path": "earlier", "drop_features": [WRIST, flag]}, "raw/arm"])

    assert all(item[flag] == item[WRIST].any() for item in read_items(release.root))


def test_the_modality_of_one_robot_is_not_released_for_another(project):
    two_robots("image")
    Path("raw/arm/meta/modality.json").write_text('{"action": {"gripper": {"start": 2, "end": 3}}}')
    release = project.build(derive={"action": "pad(action, 4)"}, missing_cameras="black")
    assert not (release.root / "meta/modality.json").exists()
    assert "info.modality" in release.codes("warning")
