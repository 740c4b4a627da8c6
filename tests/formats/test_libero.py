"""LIBERO's own files store each observation beside the action that led to it."""

import json

import numpy as np
import pytest

from episeal.transforms.shifting import ShiftActions
from raw_files import actions, film, write_hdf5
from recordings import STATE, TOP, read_episodes, read_items
from remedies import paste, refusal

ROWS = 8
SOURCE = {"path": "raw/*", "fps": 20, "task": "lift"}
PROBLEM = {"data": {"problem_info": json.dumps({"language_instruction": "lift"})}}


def write_libero(*, is_original=True, count=1):
    """An action moves the hand by its own values."""
    arrays, observed = {}, slice(1, None) if is_original else slice(-1)
    for number in range(count):
        commands = np.hstack([actions(number, ROWS), actions(99, ROWS)[:, :2]]) / 20
        poses = np.cumsum(np.vstack([np.zeros(6), commands]), axis=0)
        demo = {
            "actions": commands,
            "rewards": np.arange(ROWS) // (ROWS - 1),
            "dones": np.arange(ROWS) == ROWS - 1,
            "states": poses[:-1],
            "robot_states": poses[observed],
            "obs/ee_states": poses[observed],
            "obs/gripper_states": np.ones((ROWS, 2)),
            "obs/top": film(2, number, ROWS + 1)[observed, ::-1],
        }
        arrays |= {f"data/demo_{number}/{name}": values for name, values in demo.items()}
    write_hdf5("raw/a.h5", arrays, PROBLEM if is_original else {})


def column(release, name):
    return np.array(read_episodes(release.root, name)[0])


@pytest.mark.parametrize(("is_original", "rows"), [(True, ROWS - 1), (False, ROWS)])
def test_each_row_has_the_action_that_follows_its_observation(project, is_original, rows):
    write_libero(is_original=is_original)

    release = project.build(sources=[SOURCE])

    poses = column(release, STATE)[:, :6]
    assert np.allclose(np.diff(poses, axis=0), column(release, "action")[:-1])
    assert np.array_equal(column(release, "states"), poses)
    assert np.array_equal(column(release, "robot_states"), poses)
    assert column(release, "next.reward").ravel().tolist() == [0] * (rows - 1) + [1]
    pictures = film(2, 0, ROWS + 1).astype(float)
    shown = [np.abs(pictures - item[TOP]).mean(axis=(1, 2, 3)).argmin() for item in read_items(release.root)]
    assert shown == list(range(ROWS - rows, ROWS))
    assert ("source.actions_shifted" in release.codes("repair")) == is_original
    assert release.validation["proof"]["action"] == ("moved" if is_original else "copied")


def test_the_shift_can_be_turned_off_and_moves_no_episode_to_another_split(project):
    write_libero(count=10)
    keys = {"splits": {"train": 0.5, "val": 0.5}, "drop_features": [TOP]}
    shifted = project.build(sources=[SOURCE], **keys)
    stored = project.build(sources=[SOURCE | {"shift_actions": False}])
    assert (shifted.info["total_frames"], stored.info["total_frames"]) == (70, 80)
    assert [row["split"] for row in shifted.sheet] == [row["split"] for row in stored.sheet]
    assert [row["episode_id"] for row in shifted.sheet] == [row["episode_id"] for row in stored.sheet]


def test_a_trim_sees_the_shifted_rows(project):
    write_libero()
    trim = {"start": 0.1, "end": 0.05, "idle": "action", "below": 0.001}
    release = project.build(sources=[SOURCE], trim=trim, drop_features=[TOP])
    assert np.array_equal(column(release, "action")[:, :4], actions(0, ROWS)[3:-1] / 20)
    assert column(release, "next.done").ravel().tolist() == [False, False, False, True]


def test_a_feature_cannot_span_both_steps(project):
    write_libero()
    said = refusal(project, sources=[SOURCE | {"features": {"both": {"from": ["actions", "obs/gripper_states"]}}}])
    assert paste(project, said, "shift_actions").info["total_frames"] == ROWS


def test_the_proof_notices_actions_that_stay(project, monkeypatch):
    write_libero()
    monkeypatch.setattr(ShiftActions, "apply", lambda self, episode: self.with_rows(episode, range(ROWS - 1)))
    assert "proof.rows" in refusal(project, sources=[SOURCE])
