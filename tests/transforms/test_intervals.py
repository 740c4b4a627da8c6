"""A change of rate stops where values span one row of the source, and its remedy gives right values."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import edits
from project import lines_of
from raw_files import write_campaign, write_hdf5
from recordings import STATE, read_episodes, write_recording
from remedies import paste, refusal

pytestmark = pytest.mark.integration

ROWS = 41
GRIPPER = np.where(np.arange(ROWS) < 15, -1.0, 1.0)[:, None]
OSC = {"type": 1, "env_kwargs": {"control_freq": 20, "controller_configs": {"type": "OSC_POSE", "control_delta": True}}}


def walk(seed, width=3):
    return np.cumsum(np.random.default_rng(seed).normal(0, 0.03, (ROWS, width)), axis=0)


def steps(values):
    return np.diff(values, axis=0, append=values[-1:])


def turns(rotations, *, in_world=True):
    now, then = rotations[:-1], rotations[1:]
    return np.vstack([(then * now.inv() if in_world else now.inv() * then).as_rotvec(), np.zeros(3)])


POSITION = walk(1) + 0.4
ANGLES = (walk(2) + np.array([np.pi, 0.7, 0]) + np.pi) % (2 * np.pi) - np.pi
TURNED = Rotation.from_euler("xyz", ANGLES)


def record(project, state, action, name="a", fps=20):
    write_hdf5(f"raw/{name}.h5", {"observations/state": state, "action": action}, {"/": {"fps": fps}})
    project.dataset["sources"] = [{"path": "raw/*", "task": "lift"}]


def remedied(project, **keys):
    said = refusal(project, **keys)
    assert "time.differences" in said
    project.dataset.pop("derive", None)
    return read_episodes(paste(project, said, "derive", "last_row").root, "action")[0]


@pytest.mark.parametrize("scale", [1, 50, 0.01])
def test_differences_of_angles_that_wrap_are_made_anew(project, scale):
    pose = np.hstack([POSITION, ANGLES])
    unwrapped = np.unwrap(pose, axis=0)
    record(project, np.hstack([pose, GRIPPER / 25]), np.hstack([steps(unwrapped) * scale, GRIPPER]))
    expected = np.hstack([steps(unwrapped[::2]), GRIPPER[::2]])[:-1]
    assert remedied(project, fps=10, on_error="skip") == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("in_world", [True, False])
def test_the_data_tells_the_form_and_frame_of_rotations(project, in_world):
    state = np.hstack([POSITION, TURNED.as_quat(scalar_first=True, canonical=True)])
    record(project, state, np.hstack([steps(POSITION), turns(TURNED, in_world=in_world), GRIPPER]))
    expected = np.hstack([steps(POSITION[::4]), turns(TURNED[::4], in_world=in_world), GRIPPER[::4]])[:-1]
    assert remedied(project, fps=5) == pytest.approx(expected, abs=1e-6)


def write_demo(project, layout, action):
    fingers = np.hstack([GRIPPER, -GRIPPER]) / 25
    observed = {"robot0_eef_pos": POSITION, "robot0_eef_quat": TURNED.as_quat(), "robot0_gripper_qpos": fingers}
    if layout == "libero":
        observed = {"ee_states": np.hstack([POSITION, TURNED.as_rotvec()]), "gripper_states": fingers}
    arrays = {f"data/demo_0/obs/{name}": values for name, values in observed.items()}
    attributes = {"data": {"env_args": json.dumps(OSC)}} if layout == "robomimic" else {}
    write_hdf5("raw/a.h5", arrays | {"data/demo_0/actions": action}, attributes)
    project.dataset["sources"] = [{"path": "raw/*", "task": "lift", "fps": 20}]


@pytest.mark.parametrize("layout", ["robomimic", "libero"])
def test_the_layout_settles_what_looks_like_a_velocity(project, layout):
    write_demo(project, layout, np.hstack([steps(POSITION) / 0.05, turns(TURNED) / 0.05, GRIPPER]))
    expected = np.hstack([steps(POSITION[::2]), turns(TURNED[::2]), GRIPPER[::2]])[:-1]
    assert remedied(project, fps=10) == pytest.approx(expected, abs=1e-6)


def test_absolute_actions_under_the_attributes_of_differences_build(project):
    action = np.hstack([POSITION + steps(POSITION) / 2, TURNED.as_rotvec(), GRIPPER])
    write_demo(project, "robomimic", action)
    assert read_episodes(project.build(fps=10).root, "action")[0] == pytest.approx(action[::2])


WAVES = np.sin(np.arange(ROWS)[:, None] / 3 + np.arange(6) * np.pi / 2)


@pytest.mark.parametrize(
    ("state", "action"),
    [
        (POSITION, POSITION + steps(POSITION)),
        (POSITION, steps(POSITION) * 20),
        (WAVES, WAVES + steps(WAVES)),
        (WAVES, np.degrees(WAVES + steps(WAVES))),
        (walk(3, 7), walk(4, 6)),
    ],
)
def test_positions_and_velocities_build(project, state, action):
    record(project, state, action)
    assert read_episodes(project.build(fps=10).root, "action")[0] == pytest.approx(action[::2])


@pytest.mark.parametrize("prefix", ["d", "delta_linear_"])
def test_names_or_accept_settle_what_the_data_cannot(project, prefix):
    record(project, POSITION, steps(POSITION) * 20)
    project.dataset["sources"][0]["features"] = {
        "action": {"from": "action", "names": [prefix + axis for axis in "xyz"]}
    }
    assert "time.differences" in refusal(project, fps=10)
    record(project, POSITION, steps(POSITION) * 20_000)
    release = paste(project, refusal(project), "accept")
    assert read_episodes(release.root, "action")[0] == pytest.approx(steps(POSITION)[::2] * 20_000)


def test_a_higher_rate_does_not_repeat_differences(project):
    record(project, POSITION, steps(POSITION))
    moved = remedied(project, fps=30, resample="nearest").sum(axis=0)
    assert moved == pytest.approx(POSITION[-1] - POSITION[0], abs=1e-6)


def test_padding_does_not_make_an_action_anew_but_dropping_ends_the_concern(project):
    record(project, POSITION, steps(POSITION))
    action = remedied(project, fps=10, derive={"action": "pad(action, 4)"})
    assert action == pytest.approx(np.pad(steps(POSITION[::2])[:-1], [(0, 0), (0, 1)]), abs=1e-6)
    assert "action" not in project.build(derive={}, last_row=None, drop_features=["action"]).info["features"]


def test_the_remedy_for_unequal_rates_leads_to_right_actions(project):
    record(project, POSITION, steps(POSITION))
    record(project, walk(5), steps(walk(5)), "b", fps=10)
    assert remedied(project, **lines_of(refusal(project))) == pytest.approx(steps(POSITION[::2])[:-1], abs=1e-6)


def test_next_in_a_source_moves_to_the_dataset(project):
    record(project, POSITION, POSITION)
    source = project.dataset["sources"][0]
    early = source | {"derive": {"action": f"next({STATE})"}, "last_row": "drop"}
    said = refusal(project, sources=[early], fps=10, rename={STATE: "pose"}, on_error="skip")
    project.dataset["sources"] = [source]
    release = paste(project, said, "derive", "last_row")
    assert read_episodes(release.root, "action")[0] == pytest.approx(POSITION[2::2])


def test_real_differences_stop_and_real_velocities_build(project, data):
    bridge = data / "real/bridge-v30"
    action = remedied(project, sources=[{"path": str(bridge)}], fps=2.5)
    state, recorded = (read_episodes(bridge, name)[0][::2] for name in (STATE, "action"))
    assert action == pytest.approx(np.hstack([steps(state)[:, :6], recorded[:, 6:]])[:-1], abs=1e-6)
    release = project.build(sources=[{"path": str(data / "real/cr5-lab")}], fps=5, derive={}, last_row=None)
    assert release.validation["proof"]["action"] == "copied"


def test_a_simulators_next_position_needs_the_sources_rate(project):
    write_campaign(Path("raw/sim"))
    source = {"path": "raw/sim", "control_space": "joint_pos"}
    release = paste(project, refusal(project, sources=[source], fps=5), "rate")
    states, actions = (read_episodes(release.root, name)[0] for name in (STATE, "action"))
    assert len(states) > 1
    assert actions[:-1] == pytest.approx(states[1:])


def test_a_bag_is_read_again_after_its_sample(project):
    project.dataset |= edits.bag()
    project.dataset["sources"][0]["fps"] = 40
    every = read_episodes(project.build().root, "action")[0]
    assert np.array_equal(read_episodes(project.build(fps=20).root, "action")[0], every[::2])


def test_a_further_task_column_is_no_measurement(project):
    column = "annotation.human.action.task_description"
    write_recording("raw/a", version="v2.1", lengths=(8,), cameras=(), extra={column: np.zeros(8, np.int64)})
    assert project.build(sources=["raw/*"], fps=15).info["total_frames"] == 4


def in_tool_frame(rows):
    moves = TURNED[rows].inv().apply(steps(POSITION[rows]))
    return np.hstack([moves, turns(TURNED[rows], in_world=False), GRIPPER[rows]])


def with_quaternion(rows):
    return np.hstack([steps(POSITION[rows]), Rotation.from_rotvec(turns(TURNED[rows])).as_quat(), GRIPPER[rows]])


def of_two_arms(rows):
    left = [steps(POSITION[rows]), turns(TURNED[rows]), GRIPPER[rows]]
    return np.hstack([*left, steps(walk(6)[rows]), turns(Rotation.from_rotvec(walk(7) + 0.6)[rows]), GRIPPER[rows]])


@pytest.mark.parametrize("action_of", [in_tool_frame, with_quaternion, of_two_arms])
def test_the_remedy_keeps_the_actions_frame_and_form(project, action_of):
    other_arm = [walk(6), Rotation.from_rotvec(walk(7) + 0.6).as_quat(), GRIPPER] if action_of is of_two_arms else []
    record(project, np.hstack([POSITION, TURNED.as_quat(), GRIPPER, *other_arm]), action_of(slice(None)))
    assert remedied(project, fps=10) == pytest.approx(action_of(slice(None, None, 2))[:-1], abs=1e-6)


@pytest.mark.parametrize("degrees", [25, 180])
def test_no_formula_is_printed_that_does_not_give_the_recorded_action(project, degrees):
    record(project, POSITION, Rotation.from_euler("z", degrees, degrees=True).apply(steps(POSITION)))
    said = refusal(project, fps=10)
    assert "time.differences" in said
    assert "derive:" not in said


def test_differences_that_a_formula_makes_the_action_are_made_anew(project):
    write_hdf5("raw/a.h5", {"observations/state": POSITION, "cmd": steps(POSITION)})
    sources = [{"path": "raw/*", "task": "lift", "fps": 20}]
    action = remedied(project, sources=sources, fps=10, derive={"action": "cmd"})
    assert action == pytest.approx(steps(POSITION[::2])[:-1], abs=1e-6)


def test_values_that_saturate_are_no_velocities(project):
    action = (steps(POSITION) * 20).clip(-1, 1)
    state = (np.cumsum(action, axis=0) - action) / 20
    record(project, state, action)
    assert remedied(project, fps=10) == pytest.approx(steps(state[::2])[:-1], abs=1e-6)


SWINGS = np.sin(np.arange(205)[:, None] * [0.21, 0.26, 0.31])


@pytest.mark.parametrize(
    ("state", "action"),
    [
        (SWINGS[:-5], SWINGS[5:]),
        (POSITION, steps(POSITION) * 20 / 0.6),
        (POSITION, np.degrees(steps(POSITION) * 20)),
    ],
)
def test_late_targets_and_slow_or_converted_velocities_build(project, state, action):
    record(project, state, action)
    assert read_episodes(project.build(fps=10).root, "action")[0] == pytest.approx(action[::2])


def test_a_sources_function_may_filter_but_not_look_ahead(project):
    record(project, POSITION, POSITION)
    Path("own.py").write_text(
        "import numpy as np\n"
        "def ahead(rows):\n"
        "    return {'action': np.vstack([rows['action'][1:], rows['action'][-1:]])}\n"
        "def smooth(rows):\n"
        "    return {'action': (np.roll(rows['action'], 1, 0) + np.roll(rows['action'], -1, 0)) / 2}\n"
    )
    source = project.dataset["sources"][0]
    assert project.build(sources=[source | {"transform": "own.py:smooth"}], fps=10).info["total_frames"] == 21
    assert "derive.before_rate" in refusal(project, sources=[source | {"transform": "own.py:ahead"}])
    release = project.build(sources=[source], transform="own.py:ahead")
    assert read_episodes(release.root, "action")[0][:-1] == pytest.approx(POSITION[2::2])


def test_an_angle_that_turns_too_fast_for_the_new_rate_is_unwrapped_first(project):
    angle = (np.arange(120)[:, None] * 0.16 + np.pi) % (2 * np.pi) - np.pi
    record(project, angle, angle)
    said = refusal(project, fps=2, derive={"action": f"difference(next({STATE}), {STATE})"}, last_row="drop")
    assert "derive.angle_jump" in said
    assert read_episodes(paste(project, said, "derive").root, "action")[0] == pytest.approx(1.6, abs=1e-5)
