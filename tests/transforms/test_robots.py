"""Several robots in one release."""

import re

import numpy as np
import pytest
import yaml

import damage
from episeal.model.findings import UserError
from recordings import STATE, TOP, WRIST, assert_stamps_agree, read_episodes, read_items, read_stamp, write_recording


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
    assert release.root.name == project.clean_release()


def test_one_refusal_settles_every_difference(project):
    write_recording("raw/a", cameras=(TOP, WRIST), fps=50, extra={"debug": np.ones(47)})
    write_recording("raw/b", source=2, size=(128, 128), extra={"action": np.ones((47, 7))})
    with pytest.raises(UserError) as refusal:
        project.build()

    lines = yaml.safe_load("\n".join(re.findall(r"^ +`(.*)`$", str(refusal.value), re.MULTILINE)))

    assert lines.keys() == {"fps", "resample", "derive", "resize", "missing_cameras", "drop_features"}
    assert len(assert_stamps_agree(project.build(**lines).root)) == 8
