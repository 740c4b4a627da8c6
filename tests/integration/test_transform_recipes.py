"""The recipes of docs/transforms.md on real recordings, read by the real lerobot."""

from pathlib import Path

import numpy as np
import pytest
import yaml

import damage
from project import blocks
from recordings import STATE, TOP, read_episodes, write_recording


def recipe(title):
    (text,) = [block for block in blocks("docs/transforms.md", "yaml") if block.startswith(f"# {title}")]
    return yaml.safe_load(text)["datasets"][0] | {"name": "set"}


def column(read, name):
    return np.array([item[name] for item in read["items"]])


@pytest.fixture
def real(project, data):
    Path("recordings").symlink_to(data / "real")
    return Path("recordings")


def test_trimmed_cr5(project, real, in_lerobot):
    whole = project.build(sources="recordings/cr5-*")
    release = project.build(**recipe("Trimmed"))

    kept, first = [], 0
    for state in read_episodes(whole.root, STATE):
        moving = np.flatnonzero(np.abs(np.diff(state, axis=0)).max(axis=1) * 10 > 0.01)
        kept += range(first, first + len(state))[max(moving[0] - 2, 0) : moving[-1] + 4]
        first += len(state)
    before, after = in_lerobot(whole.root, release.root)
    assert 0 < len(kept) < first
    for name in (STATE, "action", TOP, "task"):
        assert [item[name] for item in after["items"]] == [before["items"][row][name] for row in kept]
    assert set(release.validation["proof"].values()) == {"copied"}


@pytest.mark.exhaustive
def test_a_state_a_second_robot_and_a_calibration(project, real, in_lerobot):
    joints, commands = (
        read_episodes(real / "robomind-ur-v30", name)[0]
        for name in ("observation.states.joint_position", "actions.joint_position")
    )
    cr5 = np.concatenate(read_episodes(real / "cr5-lab", STATE))
    releases = []
    for title in ("A state", "Two robots"):
        project.dataset = recipe(title)
        releases.append(project.build().root)

    real.unlink()
    new = np.random.default_rng(0).uniform(-90, 90, (47, 6)).astype(np.float32)
    old = np.c_[new[:, 0], 90 - new[:, 1], new[:, 2] + 90, new[:, 3:]]
    motors = ["shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper"]
    for name, values, pattern in (("new", new, "{}.pos"), ("old", old, "main_{}")):
        root = write_recording(real / f"so100-{name}", extra={STATE: values, "action": values})
        for feature in (STATE, "action"):
            damage.set_feature(root, feature, names=list(map(pattern.format, motors)))
    project.dataset = recipe("The SO-100")

    ur5, arms, so100 = in_lerobot(*releases, project.build().root)

    assert np.array_equal(column(ur5, STATE), joints[:-1])
    assert np.array_equal(column(ur5, "action"), np.c_[joints[1:, :6], commands[:-1, 6] > 0.5])
    assert np.array_equal(
        column(arms, STATE), np.r_[np.pad(cr5, [(0, 0), (0, 2)]), np.pad(joints[::3], [(0, 0), (0, 1)])]
    )
    for camera, is_real in ((TOP, np.arange(659) < 530), ("observation.images.front", np.arange(659) >= 530)):
        assert np.array_equal(column(arms, f"has_camera.{camera}"), is_real)
        assert np.array_equal([item[camera]["mean"] > 0 for item in arms["items"]], is_real)
    np.testing.assert_allclose(column(so100, "action"), np.r_[new, new], atol=1e-4)
